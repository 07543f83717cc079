"""Noise scores chance: where labels are random by scene, group or visit, no command reports more.

A promise then holds, or is refused.
"""

import pandas
import pytest

from hcl_mm import Classifier
from hcl_mm.apis import report
from tests import flaws
from tests.photos import tiny

pytestmark = [pytest.mark.usefixtures('own_folder'), pytest.mark.filterwarnings('ignore::hcl_mm.HclWarning')]
SCENES = 60
MOST_BY_CHANCE = 70  # 3 standard errors over the 50% of 60 scenes; the mAP of random tags is about 50 too
ACCURACY = 0.85


def as_frame(photos):
    labels = photos.labels if max(map(len, photos.labels)) > 1 else [label for (label,) in photos.labels]
    return pandas.DataFrame({'input': photos.files, 'label': labels}, pandas.Index(photos.scenes, name='scene'))


def drifting(folder, scenes, seed):
    """Frames without times that differ by too much to be told by their looks, but not for a network."""
    photos = flaws.PhotoSet(folder, seed)
    for scene in range(scenes):
        thing = photos.picture()
        for _ in range(3):
            photos.add(scene, 0.6 * thing + 0.4 * photos.picture())
    return photos


def every_flaw(folder, seed):
    """One data set, with some scenes of each flaw that single labels can have."""
    generators = [flaw for flaw in flaws.LEAKS + flaws.CHAINS if flaw is not flaws.uneven_tags]
    frames = [as_frame(flaw(folder, 12, 10 * seed + number)) for number, flaw in enumerate(generators)]
    return pandas.concat([frame.set_axis(frame.index + 100 * number) for number, frame in enumerate(frames)])


def with_sites(folder, seed):
    photos = drifting(folder, SCENES, seed)
    return as_frame(photos).assign(site=[f'{seed}-{scene}' for scene in photos.scenes])


def boxes(folder, seed):
    """Three boxes in each photo, which overlap."""
    photos = as_frame(flaws.reset_clock(folder, SCENES, seed))
    return pandas.concat([photos.assign(left=left, top=0, width=44, height=48) for left in range(3)]).sort_index()


CASES = {
    'every flaw': (every_flaw, {}),
    'tags': (lambda folder, seed: as_frame(flaws.uneven_tags(folder, SCENES, seed)), {}),
    'groups': (with_sites, {'reading': {'group': 'site'}}),
    'named visits': (with_sites, {'per': 'site'}),
    'found visits': (lambda folder, seed: as_frame(flaws.bursts(folder, SCENES, seed)), {'per': 'scene'}),
    'boxes': (boxes, {}),
}


def score(metrics):
    return metrics.get('class/top1', metrics['ranking/map'])


@pytest.mark.parametrize('case', CASES)
def test_noise_scores_chance(case, own_folder):
    make, options = CASES[case]
    old, new = (make(own_folder / 'photos', seed) for seed in range(2))
    has_tags = case == 'tags'
    scenes = old.index.nunique()
    goal = {} if has_tags else {'accuracy': ACCURACY}
    # Of each scene, the model learns all but one frame. Those frames come back among next month's photos.
    is_kept_back = old.index.duplicated() & ~old.index.duplicated('last')
    training = old[~is_kept_back].reset_index(drop=True)
    later = pandas.concat([old[is_kept_back], new], ignore_index=True)

    model = tiny(**options).fit(training, **goal)
    assert model.result_.scenes >= 0.6 * scenes and score(model.result_.validation) < MOST_BY_CHANCE
    model.save('model.pth')
    model = Classifier.load('model.pth')

    summary = report(model, later, 'report.html')
    assert 0.8 * scenes <= summary['samples'] <= (scenes if 'per' in options else len(new))
    if not has_tags:
        assert summary['figures']['leaf_accuracy'] < MOST_BY_CHANCE
        assert summary['figures']['accuracy'] >= 100 * ACCURACY - 10

    model.calibrate(later, **goal)
    assert model.calibration_['left_out'] >= is_kept_back.sum()
    if not has_tags:
        assert model.calibration_['measured']['answered'] < 50

    refit = Classifier().fit([training, later], previous='model.pth')
    assert refit.result_.scenes <= 2 * scenes and score(refit.result_.validation) < MOST_BY_CHANCE
    assert has_tags or refit.calibration_['measured']['answered'] < 50


def test_a_split_through_the_scenes_is_scored_on_the_other_scenes(own_folder):
    old, new = (as_frame(flaws.time_lapse(own_folder / 'photos', SCENES, seed)) for seed in range(2))
    is_last = ~old.index.duplicated('last')
    later = pandas.concat([old[is_last], new.iloc[::4]], ignore_index=True)
    training = old[~is_last].reset_index(drop=True)
    model = tiny().fit(training, val=later)
    assert score(model.result_.validation) < MOST_BY_CHANCE
    assert model.result_.samples == len(old)
    test = tiny().fit(training, test=later).result_.test
    assert test['leak/samples'] == SCENES and score(test) < MOST_BY_CHANCE
    # The network does know a scene again, so a leak would show.
    assert score(tiny(scenes=False).fit(training).result_.validation) > 90
