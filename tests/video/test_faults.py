"""Bad clips are refused by name."""

import cv2
import numpy as np
import pytest

from hcl_mm.video.clips import ClipError, check_clip, read_frames_at, read_keyframes
from tests.clips import frame_numbers, numbered_frames, write_clip, write_sound

FRAMES = numbered_frames(100)
CONTAINERS = {
    'index-last.mp4': dict(),
    'index-first.mp4': dict(muxer={'movflags': 'faststart'}),
    'fragmented.mp4': dict(muxer={'movflags': 'frag_keyframe+empty_moov'}),
    'clip.mkv': dict(),
    'live.mkv': dict(muxer={'live': '1'}),
    'clip.avi': dict(),
    'clip.ts': dict(),
    'clip.flv': dict(),
    'clip.wmv': dict(codec='wmv2', b_frames=0),
    'clip.ogv': dict(codec='libvpx', b_frames=0),
}


def assert_refused(path, reason):
    for read in (check_clip, lambda path: read_keyframes(path, 10), lambda path: read_frames_at(path, [0], fast=True)):
        with pytest.raises(ClipError, match=reason) as caught:
            read(path)
        assert path.name in str(caught.value)


def test_missing_empty_and_foreign_files(tmp_path, write):
    assert_refused(tmp_path / 'absent.mp4', 'no such clip')
    assert_refused(write('empty.mp4', b''), 'is empty')
    assert_refused(write('page.mp4', '<html>Not found</html>'), 'not a video')
    assert_refused(write_sound(tmp_path / 'sound.mp4'), 'no video stream')


@pytest.mark.parametrize('share', [0.02, 0.5, 0.9])
@pytest.mark.parametrize('name', CONTAINERS)
def test_cut_off_files(tmp_path, name, share):
    path = write_clip(tmp_path / name, FRAMES, **CONTAINERS[name])
    data = path.read_bytes()
    path.write_bytes(data[: int(len(data) * share) | 1])
    assert_refused(path, 'cut off|no frame|no video')


@pytest.mark.parametrize('name', CONTAINERS)
def test_a_long_last_frame_is_not_a_cut(tmp_path, name):
    assert check_clip(write_clip(tmp_path / name, FRAMES[:5], rate=1, **CONTAINERS[name])).frames == 5


@pytest.mark.parametrize('name', ['index-first.mp4', 'clip.mkv', 'clip.avi'])
def test_a_download_that_reserved_its_space(tmp_path, name):
    path = write_clip(tmp_path / name, FRAMES, **CONTAINERS[name])
    data = path.read_bytes()
    path.write_bytes(data[: len(data) // 2].ljust(len(data), b'\0'))
    for read in (check_clip, lambda path: read_keyframes(path, 10)):
        with pytest.raises(ClipError, match='cut off'):
            read(path)


@pytest.mark.parametrize('name', ['index-last.mp4', 'clip.mkv', 'clip.avi'])
def test_a_trailer_is_not_damage(tmp_path, name):
    path = write_clip(tmp_path / name, FRAMES, b_frames=0)
    path.write_bytes(path.read_bytes() + b'data that a phone appends')
    assert frame_numbers(read_keyframes(path, 2)) == [25, 75]


@pytest.mark.filterwarnings('ignore::hcl_mm.errors.HclWarning')
@pytest.mark.parametrize('name', CONTAINERS)
def test_random_damage_gives_frames_or_our_error(tmp_path, name):
    path = write_clip(tmp_path / name, FRAMES[:20], **CONTAINERS[name])
    data, random = np.frombuffer(path.read_bytes(), np.uint8), np.random.default_rng(0)
    for _ in range(25):
        damaged = data.copy()
        damaged[random.integers(len(data), size=12)] = random.integers(256, size=12)
        path.write_bytes(damaged.tobytes())
        try:
            assert len(read_keyframes(path, 3)) == 3
        except ClipError as error:
            assert name in str(error)


def test_protocols_and_playlists_are_not_followed(tmp_path, write):
    clip = write_clip(tmp_path / 'clip.ts', FRAMES[:10])
    with pytest.raises(ClipError, match='no such clip'):
        read_keyframes(f'file:{clip}', 1)
    assert_refused(write('list.mp4', 'ffconcat version 1.0\nfile clip.ts\n'), 'not a video')


def test_bad_folders(tmp_path, write):
    assert_refused(write('none/notes.txt', 'no frames').parent, 'no images')
    assert_refused(write('broken/1.jpg', 'not a picture').parent, '1.jpg')
    cv2.imwrite(str(tmp_path / '1.png'), FRAMES[0])
    cv2.imwrite(str(tmp_path / '2.png'), FRAMES[0, :20])
    with pytest.raises(ClipError, match=r'2\.png: is 96x20, but 1\.png is 96x48'):
        read_keyframes(tmp_path, 2)
