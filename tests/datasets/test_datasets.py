import json

import numpy as np
import pytest
import torch
import torchvision.transforms.functional as TF
from scipy import sparse
from torch.testing import assert_close

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm import datasets as ours
from hcl_mm.heads.scaling import as_tensor
from hcl_mm.models import MLP
from hcl_mm.models.features import FeaturePreprocessor
from hcl_mm.nn import HCLoss
from hcl_mm.samples.loading import DataReader
from hcl_mm.samples.reading import Reading
from tests.plain import TREE
from tests.runs import image_folders


def names(dataset, index):
    return [dataset.CLASSES[label] for label in dataset.get_cat_ids(index)]


def test_imputation_and_scaling_come_from_the_training_rows():
    preprocessor = FeaturePreprocessor(3, standardize=True)
    preprocessor.fit(np.array([[1, 5, np.nan], [3, 5, np.nan], [np.nan, 5, np.nan]], np.float32))
    rows = preprocessor({'inputs': torch.tensor([[4, 6, 7], [np.nan] * 3])})['inputs']
    assert rows.tolist() == [[2, 1, 7], [0, 0, 0]]


def test_sparse_rows_stay_sparse_and_give_what_dense_ones_give(tmp_path):
    dense = np.array([[0, 2, 0], [0, 0, 0], [3, np.nan, 1]], np.float32)
    matrix = sparse.csr_array(dense)
    np.savez(
        tmp_path / 'a.npz', data=matrix.data, indices=matrix.indices, indptr=matrix.indptr, shape=(3, 3), y=[0, 1, 1]
    )
    dataset = ours.NpzDataset(tmp_path / 'a.npz', TREE, classes=['car', 'cat'])
    batch, mlp, preprocessor = dataset.__getitems__([0, 1, 2]), MLP(3, [4]).eval(), FeaturePreprocessor(3, True)
    assert sparse.issparse(dataset.data.features) and batch['inputs'].is_sparse
    assert batch['targets'][0].tolist() == [0, 0, 0, 0, 0, 1, 1]
    preprocessor.fit(dataset.data.features)
    assert_close(mlp(preprocessor(batch)['inputs']), mlp(as_tensor(np.nan_to_num(dense, nan=1))))


@pytest.mark.parametrize('unknown', [0, np.nan])
def test_targets_are_the_same_dense_or_sparse_and_known_ones_take_a_byte_each(tmp_path, monkeypatch, unknown):
    labels = np.array([[1, 0, unknown], [0, 1, 1]], np.float32)
    np.savez(tmp_path / 'a.npz', X=np.ones((2, 1)), y=labels, classes=['a', 'b', 'c'])
    dense = ours.NpzDataset(tmp_path / 'a.npz')
    monkeypatch.setattr('hcl_mm.datasets.features._DENSE_BYTES', 0)
    for dataset in (dense, ours.NpzDataset(tmp_path / 'a.npz')):
        assert_close(dataset.__getitems__([1, 0])['targets'], torch.tensor(labels[[1, 0]]), equal_nan=True)
    assert dense._targets.itemsize == (4 if unknown else 1)


def test_nested_folders_are_the_taxonomy(tmp_path):
    root = image_folders(tmp_path / 'a', ['animal/dog', 'animal/cat', 'car'], 1)
    (root / 'car/.hidden.png').touch()
    dataset = ours.ImageFolderDataset(str(root))
    assert dataset.CLASSES == ('animal/cat', 'animal/dog', 'car') and len(dataset) == 3
    assert dataset.data.hierarchy == Hierarchy.from_paths(dataset.CLASSES)


def test_a_table_may_name_files_loosely(tmp_path, write):
    image_folders(tmp_path / 'a', ['x', 'y'], 2)
    table = write('a/t.csv', 'image,labels\n0-0,poodle|dog\nx\\0-1.png,[]\n1-1.png,\nC:\\photos\\y\\1-0.png,car\n')
    with pytest.warns(HclWarning, match="has no label yet, 1 in all: '1-1.png'"):
        dataset = ours.LabelTableDataset(str(table), hierarchy=TREE)
    assert [file[-9:] for file in dataset.data.files] == ['x/0-0.png', 'x/0-1.png', 'y/1-0.png']
    assert [names(dataset, index) for index in range(3)] == [['animal', 'dog', 'poodle'], [], ['vehicle', 'car']]
    with pytest.raises(HclError, match="t.csv, line 2: there is no file for 'gone'"):
        ours.LabelTableDataset(str(write('a/t.csv', 'image,labels\ngone,car\n')))
    write('a/y/0-0.png', '')
    with pytest.raises(HclError, match="'0-0' could be 'x/0-0.png', 'y/0-0.png'"):
        ours.LabelTableDataset(str(write('a/t.csv', 'image,labels\n0-0,car\n')))


def test_ten_crops_are_torchvisions():
    image = np.random.default_rng(0).integers(0, 255, (9, 13, 3), np.uint8)
    expected = {
        crop.permute(1, 2, 0).numpy().tobytes() for crop in TF.ten_crop(torch.from_numpy(image).permute(2, 0, 1), 5)
    }
    assert {crop.tobytes() for crop in ours.TenCrop(5)({'img': image})['img']} == expected


def test_uc_merced_reads_the_same_from_txt_and_xlsx(real_data):
    root = real_data('ucmerced_multilabel')
    text, sheet = (
        ours.LabelTableDataset(f'{root}/LandUse_Multilabeled.{kind}', f'{root}/Images') for kind in ('txt', 'xlsx')
    )
    assert (len(text), len(text.CLASSES)) == (2100, 17) and names(text, 0) == ['field', 'trees']
    assert (text.data.labels != sheet.data.labels).nnz == 0 and text.data.files == sheet.data.files


def test_corel5k_and_coco(real_data):
    corel = ours.Corel5kDataset(str(real_data('corel5k')))
    assert len(corel) == 4500 and names(corel, 0) == ['city', 'mountain', 'sky', 'sun']
    root = real_data('coco_tiny')
    coco = ours.CocoDataset(
        f'{root}/annotations/instances_train2017.json', f'{root}/train2017', pipeline=[ours.LoadImage()]
    )
    assert (len(coco), len(coco.CLASSES), len(coco.data.hierarchy)) == (50, 80, 92) and coco[0]['img'].ndim == 3


def inaturalist(write, categories, chosen):
    images = [{'id': index, 'file_name': f'{index}.jpg'} for index in chosen]
    annotations = [{'image_id': index, 'category_id': index} for index in chosen]
    return str(write('split.json', json.dumps(dict(images=images, annotations=annotations, categories=categories))))


def test_the_real_inaturalist_files_load_and_genera_that_share_a_name_stay_apart(real_data, write):
    root = real_data('inaturalist')
    dataset = ours.INaturalistDataset(str(root / '2019/val2019.json'), '.')
    assert (len(dataset), len(dataset.CLASSES)) == (3030, 1010)
    split = inaturalist(write, [{'id': index, 'name': str(index)} for index in range(8142)], range(8142))
    options = dict(ann_file=split, data_root='.', categories=str(root / '2018/categories.json'))
    tree = ours.INaturalistDataset(**options).data.hierarchy
    assert tree.is_tree and len(tree.leaves) == 8142 and 'NA' not in tree.labels
    assert {tree.path(node)[0] for node, label in enumerate(tree.labels) if label == 'Prunella'} == {
        'Animalia',
        'Plantae',
    }
    assert [len(ours.INaturalistDataset(**options, group=group)) for group in ('Reptilia', 'Fungi', 'Aves')] == [
        284,
        321,
        1258,
    ]


def test_inaturalist_2017_is_placed_in_an_outside_taxonomy(write):
    outside = Hierarchy.from_paths(['Animalia/Aves/Corvidae/Pica/Pica pica', 'Plantae/Rosids/Pica/Pica alba'])
    species = [('Pica pica', 'Aves'), ('Pica nova', 'Aves'), ('Novus novus', 'Aves'), ('Rosa alba', 'Plantae')]
    split = inaturalist(write, [dict(id=i, name=n, supercategory=s) for i, (n, s) in enumerate(species)], range(4))
    with pytest.warns(HclWarning, match="1 of 3 species.*'Novus novus'"):
        dataset = ours.INaturalistDataset(split, '.', 'Aves', taxonomy=outside)
    assert [name.removeprefix('Animalia/Aves/') for name in dataset.CLASSES] == [
        'Corvidae/Pica/Pica pica',
        'Corvidae/Pica/Pica nova',
        'Novus/Novus novus',
    ]


@pytest.mark.parametrize('kind', ['folders', 'table', 'npz', 'rows'])
@pytest.mark.parametrize('labels', [['1 mild', '2 severe'], ['mild', 'severe']])
def test_a_class_lists_numbers_stay_where_the_labels_have_them(tmp_path, write, kind, labels):
    classes = str(write('classes.txt', '1 mild\n2 severe\n'))
    folder = image_folders(tmp_path / 'images', labels, 1)
    if kind == 'folders':
        source, dataset = folder, ours.ImageFolderDataset(data_root=str(folder), classes=classes)
    elif kind == 'table':
        source = write('images/a.csv', f'image,label\n0-0.png,{labels[0]}\n1-0.png,{labels[1]}\n')
        dataset = ours.LabelTableDataset(ann_file=str(source), data_root=str(folder), classes=classes)
    elif kind == 'npz':
        np.savez(source := tmp_path / 'a.npz', features=np.eye(2), labels=np.array(labels))
        dataset = ours.NpzDataset(ann_file=source, classes=classes)
    else:
        source = write('a.csv', f'w,h,label\n1.5,2.5,{labels[0]}\n3.5,4.5,{labels[1]}\n')
        dataset = ours.FeatureTableDataset(ann_file=source, classes=classes)
    assert list(dataset.data.classes) == labels and dataset.data.labels.toarray().tolist() == [[1, 0], [0, 1]]
    assert list(DataReader(reading=Reading(classes=classes)).read(source).classes) == sorted(labels)
    tree = Hierarchy.from_paths([f'{top}/{name}' for top, name in zip('ab', labels)])
    assert list(HCLoss(tree, classes, 'softmax').space.classes) == labels
