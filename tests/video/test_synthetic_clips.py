"""tools/make_synthetic_clips.py, on a small stand-in for UC Merced."""

import csv
import runpy
from pathlib import Path

import cv2
import numpy as np
import pytest

from hcl_mm.errors import HclError
from hcl_mm.video.clips import check_clip


def test_clips_are_seeded_and_labelled_by_their_scenes(tmp_path, write):
    make_clips = runpy.run_path(str(Path(__file__).parents[2] / 'tools/make_synthetic_clips.py'))['make_clips']
    lines = ['IMAGE\\LABEL\ta\tb\tc\td']
    for index in range(40):
        name = f'{"abcd"[index % 4]}{index}'
        write(f'source/Images/scene/{name}.png', cv2.imencode('.png', np.full((8, 8), index, np.uint8))[1].tobytes())
        lines.append('\t'.join([name, *(str(int(label == name[0])) for label in 'abcd')]))
    source = write('source/LandUse_Multilabeled.txt', '\r\n'.join(lines)).parent
    for out in ('one', 'two'):
        make_clips(source, tmp_path / out, 5, 0)

    def rows(name):
        return list(csv.DictReader((tmp_path / 'one' / name).read_text().splitlines()))

    sources = rows('sources.csv')
    assert len({row['image'] for row in sources}) == len(sources) == 15
    for row in rows('train.csv') + rows('val.csv') + rows('test.csv'):
        scenes = [scene for scene in sources if scene['id'] == row['id']]
        assert row['labels'].split('|') == sorted(scene['image'][0] for scene in scenes)
        one, two = (tmp_path / out / 'clips' / row['id'] for out in ('one', 'two'))
        assert check_clip(one).frames == sum(int(scene['frames']) for scene in scenes)
        assert one.read_bytes() == two.read_bytes()
    with pytest.raises(HclError, match='too few images'):
        make_clips(source, tmp_path / 'many', 50, 0)
