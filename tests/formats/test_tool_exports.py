"""What named tools export, each read by its signature. All the content is invented."""

import csv
import io
import json
from urllib.parse import quote

import pytest

from hcl_mm import HclError, HclWarning, Hierarchy
from hcl_mm.apis.inspecting import inspect
from hcl_mm.io.atomic import csv_text
from hcl_mm.samples.sources import find_sources

pytestmark = pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')


def source_of(path, hierarchy=None, **reading):
    return find_sources({'train': path}, hierarchy, reading=reading, need_files=False).splits['train']


def labels_of(path, hierarchy=None, **reading):
    """Also checks that the reading which a config keeps gives the same."""
    source = source_of(path, hierarchy, **reading)
    samples = source.read()
    assert source_of(path, hierarchy, **source.dataset.get('reading', reading)).read() == samples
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
    assert source_of(path).read().lines == [2, 4]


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
    assert source.read().groups == ['site0'] * 3 + ['site1'] and not source.blank_is_unlabelled
    assert len(source.table.left_out) == 4 and source_of(path, group='none').read().groups is None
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
    assert source_of(path).read().groups == ['net1', 'net1', 'net2'] and source_of(path).kind == 'images'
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
    assert labels_of(path) == {'a.jpg': ['wet, cold', 'dim'], 'b.jpg': []}
    assert labels_of(path, label_columns='shapes') == {'a.jpg': ['car'], 'b.jpg': ['dog']}
    assert inspect(path).splits == {'train': 2, 'test': 1}


def test_coco_camera_traps_has_groups_and_may_repeat_a_name(write):
    content = {
        'images': [dict(id=f'i{n}', file_name=f'{n}.jpg', location=n // 2, seq_id=n, corrupt=n == 3) for n in range(4)],
        'annotations': [dict(image_id=f'i{n}', category_id=n) for n in range(3)],
        'categories': [dict(id=key, name=name) for key, name in enumerate(['hare', 'empty', 'hare'])],
    }
    path = write('a.json', json.dumps(content))
    with pytest.warns(HclWarning, match="'hare' repeat"):
        samples = source_of(path).read()
    assert (samples.labels, samples.classes) == ([['hare'], ['empty'], ['hare']], ('hare', 'empty'))
    assert samples.groups == ['0', '0', '1'] and source_of(path, group='seq_id').read().groups == ['0', '1', '2']
    assert inspect(path, test=path, quick=True).shared_groups == ['0', '1']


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
    assert source_of(path).annotations().files == list(map(str, photos)) and source_of(path).blank_is_unlabelled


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
        samples = source_of(path).annotations()
        assert (samples.labels, samples.files) == ([labels], [str(photo)])


@pytest.mark.parametrize('header', [['reason', 'guess_1', 'score_1', 'cluster'], ['suggestion', 'score', 'reason']])
def test_our_own_tables_need_no_flag(write, header):
    labels = ['Fruit/Apple', '', 'nuts, mixed', '-odd|red wine']
    photos = [str(write(f'photos/{n}.jpg', '')) for n in range(4)]
    rows = [[photo, label, *['1'] * len(header)] for photo, label in zip(photos, labels)]
    path = write('elsewhere/queue.csv', csv_text([['input', 'label', *header], *rows]))
    assert labels_of(path) == dict(zip(photos, [['Fruit/Apple'], [], ['nuts, mixed'], ['-odd', 'red wine']]))
    source = find_sources({'train': path}).splits['train']
    assert source.annotations().files == photos and source.blank_is_unlabelled
    assert source.read().taxonomy.parents['Fruit/Apple'] == ['Fruit']
    assert source_of(path, Hierarchy.flat(['Fruit/Apple'])).read().taxonomy is None
    tags = write('photos/tags.csv', 'image,tags\n0.jpg,a b\n1.jpg,b a\n')
    assert find_sources({'train': tags, 'val': path}).splits['val'].read().labels[3] == ['-odd', 'red wine']


@pytest.mark.parametrize('reading', [{}, {'group': 'patient'}])
def test_the_group_holds_for_further_tables(write, reading):
    train = write('a.csv', 'image,label,patient\n' + ''.join(f'{n}.jpg,{"ab"[n % 2]},p{n // 2}\n' for n in range(12)))
    test = write('b.csv', 'image,label,patient\nx.jpg,a,p1\ny.jpg,b,p9\n')
    assert inspect(train, test=test, reading=reading).shared_groups == ['p1']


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
