import pytest

from hcl_mm import HclError
from hcl_mm.video.clips import ClipError
from hcl_mm.video.steps import read_steps
from tests.clips import frame_numbers, numbered_frames, write_clip


def steps(path, seconds, count):
    return [(start, round(end, 3), frame_numbers(frames)) for start, end, frames in read_steps(path, seconds, count)]


@pytest.mark.parametrize('suffix', ['mp4', 'mkv', 'ts'])
def test_each_step_has_the_frames_at_the_middles_of_its_parts(tmp_path, suffix):
    clip = write_clip(tmp_path / f'a.{suffix}', numbered_frames(60))
    assert steps(clip, 1, 2) == [(0, 1, [6, 18]), (1, 2, [31, 43]), (2, 2.4, [56])]
    assert steps(clip, 1, 1) == [(0, 1, [12]), (1, 2.4, [37])]
    assert steps(clip, 60, 1) == [(0, 2.4, [59])]


def test_a_frame_that_stays_on_screen_fills_its_steps(tmp_path):
    clip = write_clip(tmp_path / 'a.mkv', numbered_frames(4), rate=1, times=[0, 1, 4, 5], b_frames=0)
    assert [frames for *_, frames in steps(clip, 1, 1)] == [[0], [1], [1], [1], [2], [3]]


def test_shuffled_times_do_not_drift(tmp_path):
    spans = steps(write_clip(tmp_path / 'a.avi', numbered_frames(250)), 1, 1)
    assert [frames[0] for *_, frames in spans] == pytest.approx(range(12, 250, 25), abs=3)


def test_a_cut_off_video_is_read_to_the_cut_and_then_named(tmp_path):
    clip = write_clip(tmp_path / 'a.mkv', numbered_frames(200))
    clip.write_bytes(clip.read_bytes()[: clip.stat().st_size // 2])
    read = []
    with pytest.raises(ClipError, match='a.mkv: is cut off'):
        read.extend(read_steps(clip, 1, 1))
    assert 2 < len(read) < 6
    for seconds in (0, float('nan'), float('inf')):
        with pytest.raises(HclError, match='number of seconds'):
            steps(clip, seconds, 1)
