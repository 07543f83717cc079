"""What named tools export, each read by its signature. All the content is invented."""

import base64
import csv
import io
import json
from urllib.parse import quote

import pytest

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.formats.annotations.layout import Layout
from hcl_mm.formats.sources import read_source
from hcl_mm.io.atomic import csv_text

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')


def source_of(path, **reading):
    return read_source(path, Layout(**reading))


def labels_of(path, **reading):
    """Also checks that the reading which a config keeps gives the same."""
    samples = source_of(path, **reading)
    assert read_source(path, samples.layout) == samples
    return dict(zip(samples.ids, samples.labels))


def as_csv(*rows):
    out = io.StringIO()
    csv.writer(out).writerows(rows)
    return out.getvalue()


def test_a_quoted_cell_may_hold_a_comma_and_a_line_break(write):
    path = write(
        'a.csv', as_csv(['image', 'label', 'note'], ['a.jpg', 'elm', 'wet; dim,\nx;y;z'], ['b.jpg', 'oak', ''])
    )
    assert labels_of(path) == {'a.jpg': ['elm'], 'b.jpg': ['oak']}
    assert source_of(path).lines == [2, 4]


MEDIA = 'mediaID,deploymentID,filePath,fileName,fileMediatype\n' + ''.join(
    f'k{n},site{n // 4},shots/{n}.jpg,{n}.jpg,image/jpeg\n' for n in range(8)
)
OBSERVATIONS = (
    'observationID,deploymentID,mediaID,observationLevel,observationType,scientificName,count,classificationMethod\n'
    '1,site0,,event,animal,Ursa ficta,1,human\n2,site0,k0,media,animal,Vulpa ficta,1,human\n'
    '3,site0,k1,media,animal,Vulpa ficta,2,\n4,site0,k1,media,animal,Meles fictus,1,human\n'
    '5,site0,k2,media,blank,,,human\n6,site0,k3,media,unclassified,,,\n7,site1,k4,media,vehicle,,,human\n'
    '8,site1,k5,media,animal,Ursa ficta,1,machine\n9,site1,k6,media,animal,,1,human\n'
)


@pytest.mark.parametrize('entry', ['', 'observations.csv', 'media.csv'])
def test_camtrap_dp_tells_blank_from_unclassified(write, entry):
    write('pack/media.csv', MEDIA)
    path = write('pack/observations.csv', OBSERVATIONS).parent / entry
    assert labels_of(path) == {
        'shots/0.jpg': ['Vulpa ficta'],
        'shots/1.jpg': ['Vulpa ficta', 'Meles fictus'],
        'shots/2.jpg': [],
        'shots/4.jpg': ['vehicle'],
    }
    source = source_of(path)
    assert source.groups == ['site0'] * 3 + ['site1'] and all(source.is_labelled)
    assert len(source.unused) == 6 and source_of(path, group='none').groups is None
    assert labels_of(path, no_label='none')['shots/2.jpg'] == ['blank']


def test_camtrap_dp_with_web_addresses_or_without_labels(write):
    observations = write('observations.csv', OBSERVATIONS)
    with pytest.raises(HclError, match='media.csv names the files'):
        source_of(observations)
    write('media.csv', MEDIA.replace('shots/', 'https://example.org/'))
    assert list(labels_of(observations))[0] == '0.jpg'
    with pytest.raises(HclError, match='only observations of events'):
        source_of(write('observations.csv', OBSERVATIONS.replace(',media,', ',event,')))


def test_ecotaxa_has_paths_and_only_validated_labels(write):
    rows = [
        'object_id object_area object_annotation_status object_annotation_hierarchy img_file_name img_rank sample_id',
        '[t] [f] [t] [t] [t] [f] [t]',
        'a 1.5 validated living>egg a.jpg 0 net1',
        'a 1.5 validated living>egg a_mask.jpg 1 net1',
        'b 2.5 validated other>egg b.jpg 0 net1',
        'c 3.5 predicted living>egg c.jpg 0 net2',
    ]
    path = write('a.tsv', '\n'.join(rows).replace(' ', '\t'))
    assert labels_of(path) == {'a.jpg': ['living/egg'], 'b.jpg': ['other/egg'], 'c.jpg': []}
    assert source_of(path).groups == ['net1', 'net1', 'net2'] and source_of(path).kind == 'images'
    assert labels_of(path, label_columns='object_annotation_hierarchy')['c.jpg'] == ['living/egg']


def test_inaturalist_is_labelled_by_scientific_name_under_its_ranks(write):
    header = ['id', 'image_url', 'tag_list', 'latitude', 'longitude', 'species_guess', 'scientific_name', 'common_name']
    first = [5, 'https://example.org/1/medium.jpg', 'a, b', 1.5, 2.5, 'pie', 'Pica ficta', 'Pie, False']
    second = [6, 'https://example.org/2/medium.jpg', '', 3.5, 4.5, '', 'Pica', 'Pies']
    path = write('a.csv', as_csv(header, first, second))
    assert labels_of(path) == {'5': ['Pica ficta'], '6': ['Pica']}
    assert labels_of(path, label_columns='common_name')['5'] == ['Pie, False']
    ranks = ['taxon_genus_name', 'taxon_family_name']
    path = write('b.csv', as_csv(header + ranks, *(row + ['Pica', 'Corvidae'] for row in (first, second))))
    assert labels_of(path) == {'5': ['Corvidae/Pica/Pica ficta'], '6': ['Corvidae/Pica']}


CVAT = """<?xml version="1.0" encoding="utf-8"?><annotations><version>1.1</version><meta><task/></meta>
<image id="0" name="a.jpg" subset="Train"><tag label="wet, cold"/><tag label="dim"/><box label="car"/></image>
<image id="1" name="b.jpg" subset="Train"><skeleton label="dog"><points label="nose"/></skeleton></image>
<image id="2" name="c.jpg" subset="Test"><tag label="dim"/></image></annotations>"""


def test_cvat_gives_tags_or_shapes(write):
    path = write('a.xml', CVAT)
    assert labels_of(path) == {'a.jpg': ['wet, cold', 'dim'], 'b.jpg': [], 'c.jpg': ['dim']}
    assert source_of(path).is_labelled == [True, False, True]
    assert labels_of(path, label_columns='shapes') == {'a.jpg': ['car'], 'b.jpg': ['dog'], 'c.jpg': []}
    assert source_of(path).splits == ['train', 'train', 'test']


def test_a_cvat_project_repeats_its_frames_names(write):
    images = ''.join(
        f'<image name="f.jpg" subset="{name}"><tag label="{name}"/></image>' for name in ('default', 'Test')
    )
    photos = [str(write(f'images/{name}/f.jpg', '')) for name in ('default', 'Test')]
    samples = source_of(write('annotations.xml', f'<annotations>{images}</annotations>').parent)
    assert (samples.files, samples.splits) == (photos, ['train', 'test'])


def test_coco_camera_traps_has_groups_and_may_repeat_a_name(write):
    content = {
        'images': [dict(id=f'i{n}', file_name=f'{n}.jpg', location=n // 2, seq_id=n, corrupt=n == 3) for n in range(4)],
        'annotations': [dict(image_id=f'i{n}', category_id=n) for n in range(3)],
        'categories': [dict(id=key, name=name) for key, name in enumerate(['hare', 'empty', 'hare'])],
    }
    path = write('a.json', json.dumps(content))
    with pytest.warns(HclWarning, match="'hare' repeat"):
        samples = source_of(path)
    assert (samples.labels, samples.classes) == ([['hare'], ['empty'], ['hare']], ('hare', 'empty'))
    assert samples.groups == ['0', '0', '1'] and source_of(path, group='seq_id').groups == ['0', '1', '2']
    assert samples.unused == [('3.jpg', 'is marked corrupt')] and samples.columns['seq_id'] == ['0', '1', '2']


def test_a_label_of_a_sequence_holds_for_the_visit_and_yields_to_a_frames_own(write):
    content = {
        'images': [dict(id=n, file_name=f'{n}.jpg', seq_id=f's{n // 3}') for n in range(4)],
        'annotations': [dict(image_id=n, category_id=1, sequence_level_annotation=True) for n in (0, 2)],
        'categories': [dict(id=0, name='empty'), dict(id=1, name='hare')],
    }
    content['annotations'] += [dict(image_id=n, category_id=0) for n in (2, 3)]
    samples = source_of(write('a.json', json.dumps(content)))
    assert (samples.labels, samples.visit_column) == ([['hare'], ['hare'], ['empty'], ['empty']], 'seq_id')


def test_roboflows_folders_are_splits_and_its_project_is_no_class(write, tmp_path):
    write('tags/train/_classes.csv', 'filename, Unlabeled, elm, oak\na.jpg, 0, 1, 0\nb.jpg, 1, 0, 0\n')
    write('tags/valid/_classes.csv', 'filename, oak\na.jpg, 1\n')
    assert labels_of(tmp_path / 'tags') == {'train/a.jpg': ['elm'], 'train/b.jpg': [], 'valid/a.jpg': ['oak']}
    assert source_of(tmp_path / 'tags').is_labelled == [True, False, True]
    for split, name in (('train', 'elm'), ('valid', 'oak')):
        categories = [dict(id=0, name='trees', supercategory='none'), dict(id=1, name=name, supercategory='trees')]
        content = dict(images=[dict(id=0, file_name='a.jpg')], annotations=[dict(image_id=0, category_id=1)])
        write(f'coco/{split}/_annotations.coco.json', json.dumps(content | {'categories': categories}))
    samples = source_of(tmp_path / 'coco')
    assert (samples.classes, samples.splits) == (('trees/elm', 'trees/oak'), ['train', 'val'])
    assert samples.labels == [['trees/elm'], ['trees/oak']] and len(samples.taxonomy.parents) == 3


def annotation(kind, value, **more):
    return {'result': [{'from_name': 'what', 'to_name': 'image', 'type': kind, 'value': {kind: value}}], **more}


def test_label_studios_full_json_reads_back_our_tasks(write):
    photos = [write(f'far away/é {n}.jpg', '') for n in range(4)]
    tasks = [{'data': {'image': f'/data/local-files/?d={quote(str(photo)[1:])}', 'reason': 'x'}} for photo in photos]
    tasks[0]['annotations'] = [annotation('taxonomy', [['Fruit', 'Red apple'], ['Nut']])]
    tasks[1]['predictions'] = [annotation('taxonomy', [['Nut']])]
    tasks[2]['annotations'] = [annotation('taxonomy', [['Nut']], was_cancelled=True)]
    tasks[3]['annotations'] = [
        annotation('taxonomy', [[name]], updated_at=day) for name, day in (('Nut', '2'), ('X', '1'))
    ]
    path = write('exports/a.json', json.dumps(tasks))
    assert list(labels_of(path).values()) == [['Fruit/Red apple', 'Nut'], [], [], ['Nut']]
    assert source_of(path).files == list(map(str, photos))
    assert source_of(path).is_labelled == [True, False, False, True]
    tasks[1]['annotations'] = [{'result': []}]
    assert source_of(write('exports/a.json', json.dumps(tasks))).is_labelled == [True, True, False, True]


@pytest.mark.parametrize(
    'address',
    [
        '/data/upload/3/0a1b2c3d-my_bird_1.jpg',
        'http://host/storage-data/uploaded/?filepath=upload/3/0a1b2c3d-my_bird_1.jpg',
        '/tasks/7/resolve/?fileuri=' + base64.urlsafe_b64encode(b's3://bucket/north/my bird (1).jpg').decode(),
        'http://host/tasks/7/presign/?fileuri=azure-blob://bucket/north/my%20bird%20(1).jpg',
    ],
)
def test_label_studios_addresses_lead_to_the_users_own_files(write, address):
    photo = write('photos/north/my bird (1).jpg', '')
    tasks = [{'data': {'image': address}, 'annotations': [annotation('choices', ['wren'])]}]
    assert source_of(write('a.json', json.dumps(tasks))).files == [str(photo)]


@pytest.mark.parametrize(
    ('value', 'labels'),
    [
        ('elm, tall', ['elm, tall']),
        ({'choices': ['elm', 'oak']}, ['elm', 'oak']),
        ([{'taxonomy': [['tree', 'elm'], ['bush']]}], ['tree/elm', 'bush']),
        ([{'x': 1, 'rectanglelabels': ['elm']}, {'x': 2, 'rectanglelabels': ['elm']}], ['elm']),
    ],
)
def test_label_studios_flat_exports_find_uploaded_files(write, value, labels):
    photo = write('shot 1.jpg', '')
    record = dict(annotation_id=1, annotator=1, id=4, image='/data/upload/2/0a1b2c3d-shot%201.jpg', lead_time=1.5)
    cell = value if isinstance(value, str) else json.dumps(value)
    for path in (
        write('a.csv', as_csv([*record, 'kind'], [*record.values(), cell])),
        write('a.json', json.dumps([record | {'kind': value}])),
    ):
        samples = source_of(path)
        assert (samples.labels, samples.files) == ([labels], [str(photo)])


@pytest.mark.parametrize('header', [['reason', 'guess_1', 'score_1', 'cluster'], ['suggestion', 'score', 'reason']])
def test_our_own_tables_need_no_flag(write, header):
    labels = ['Fruit/Apple', '', 'nuts, mixed', '-odd|red wine']
    photos = [str(write(f'photos/{n}.jpg', '')) for n in range(4)]
    rows = [[photo, label, *['1'] * len(header)] for photo, label in zip(photos, labels)]
    path = write('elsewhere/queue.csv', csv_text([['input', 'label', *header], *rows]))
    assert labels_of(path) == dict(zip(photos, [['Fruit/Apple'], [], ['nuts, mixed'], ['-odd', 'red wine']]))
    source = source_of(path)
    assert source.files == photos and source.is_labelled == [True, False, True, True]
    assert source.taxonomy.parents['Fruit/Apple'] == ['Fruit']
    assert read_source(path, Layout(), known=['Fruit/Apple']).taxonomy is None
    tags = write('photos/tags.csv', 'image,tags\n0.jpg,a b\n1.jpg,b a\n')
    assert read_source(path, Layout(), earlier=source_of(tags)).labels[3] == ['-odd', 'red wine']


@pytest.mark.parametrize('reading', [{}, {'group': 'patient'}])
def test_the_group_holds_for_further_tables(write, reading):
    train = write('a.csv', 'image,label,patient\n' + ''.join(f'{n}.jpg,{"ab"[n % 2]},p{n // 2}\n' for n in range(12)))
    test = write('b.csv', 'image,label,patient\nx.jpg,a,p1\ny.jpg,b,p9\n')
    assert read_source(test, Layout(**reading), earlier=source_of(train, **reading)).groups == ['p1', 'p9']


@pytest.mark.parametrize('order', ['ORDER1', 'ORDER'])
def test_ebird_skips_blank_ranks(write, order):
    rows = [
        f'TAXON_ORDER,CATEGORY,SPECIES_CODE,PRIMARY_COM_NAME,SCI_NAME,{order},FAMILY,SPECIES_GROUP,REPORT_AS',
        '1,species,falpie,False Pie,Pica ficta,Picae,Picidae (Pies),Pies,',
        '2,spuh,pie1,pie sp.,Picae sp.,Nullae,,,',
        '3,spuh,bird1,bird sp.,Aves sp.,,,,',
        '4,spuh,bird2,small bird sp.,Aves sp. (small),,,,',
    ]
    tree = Hierarchy.from_file(write('a.csv', '\n'.join(rows)))
    assert [len(tree.path(leaf)) for leaf in tree.leaves] == [3, 2, 1, 1] and len(tree) == 7
    assert tree.index('falpie') == tree.index('False Pie') == tree.index('Pica ficta')


def test_wildlife_insights_has_no_level_of_authorities(write):
    rows = [
        'id,class,order,family,genus,species,authority,commonNameEnglish,taxonomyType,uniqueIdentifier',
        '1,Aves,Picae,Picidae,Pica,ficta,"Nemo, 1900",False Pie,biological,u-1',
        '2,Aves,NA,NA,NA,NA,NA,Bird,biological,u-2',
        '3,,,,,,,Vehicle,object,u-3',
    ]
    tree = Hierarchy.from_file(write('a.csv', '\n'.join(rows)))
    assert tree.labels == ('Aves', 'Picae', 'Picidae', 'Pica', 'Pica ficta', 'Vehicle')
    assert tree.indices(['u-1', 'False Pie', 'Bird']) == [4, 4, 0]


def test_newick_names_may_have_unquoted_spaces(write):
    tree = Hierarchy.from_file(write('a.nwk', "((Pica ficta:0.1, 'Pica, odd')true pies :1 [a note],Baker's tray);"))
    assert tree.labels == ('true pies', 'Pica ficta', 'Pica, odd', "Baker's tray")
