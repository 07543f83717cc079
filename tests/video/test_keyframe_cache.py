"""The cache gives the frames that the clip gives, whatever happens to either."""

import errno
import json
import os
import pickle
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import cv2
import numpy as np
import pytest

from hcl_mm.errors import HclError, HclWarning
from hcl_mm.video import keyframe_cache
from hcl_mm.video.clips import ClipError, read_keyframes
from hcl_mm.video.keyframe_cache import KeyframeCache, fill_cache, shrink
from tests.clips import frame_numbers, numbered_frames, write_clip, write_sound

ROOT = Path(__file__).parents[2]
FRAMES = numbered_frames(100)
FILL = """
import os, signal, sys, zipfile
from hcl_mm.video.keyframe_cache import KeyframeCache, fill_cache
folder, kill_at, *clips = sys.argv[1:]
write, written = zipfile.ZipFile.writestr, []
def write_or_die(*given):
    write(*given)
    written.append(given)
    if len(written) == int(kill_at):
        os.kill(os.getpid(), signal.SIGKILL)
zipfile.ZipFile.writestr = write_or_die
assert not fill_cache(KeyframeCache(folder), clips, 1, False)
"""


@pytest.fixture
def clips(tmp_path):
    return [write_clip(tmp_path / f'{index}.mp4', FRAMES[index : index + 80]) for index in range(4)]


@pytest.fixture
def cache(tmp_path):
    return KeyframeCache(tmp_path / 'cache')


def forbid_decoding(monkeypatch):
    for name in ('read_keyframes', 'read_frames_at'):
        monkeypatch.setattr(keyframe_cache, name, lambda *_, **__: pytest.fail('a clip was decoded'))


def entries(cache):
    return {path.name: path.read_bytes() for path in cache.folder.glob('clips/*/[!.]*')}


def start_filling(folder, clips, kill_at=0):
    return subprocess.Popen([sys.executable, '-c', FILL, folder, str(kill_at), *clips], cwd=ROOT)


def let_the_clock_pass():
    time.sleep(0.05)  # a file that has only just changed is always read in full


@pytest.mark.parametrize(('short_side', 'fast'), [(None, False), (32, False), (256, True)])
def test_frames_do_not_depend_on_the_cache(tmp_path, clips, monkeypatch, short_side, fast):
    cache, clip = KeyframeCache(tmp_path / 'cache', 5, 8, short_side, fast), clips[0]
    expected = shrink(read_keyframes(clip, 5, fast=fast), short_side)
    assert np.array_equal(cache.keyframes(clip), expected)
    training = cache.training_frame(clip, 0.4)
    assert not cache.has(clip) and not cache.folder.exists()
    cache.store(clip)
    forbid_decoding(monkeypatch)
    assert cache.has(clip)
    assert np.array_equal(cache.keyframes(clip), expected)
    assert np.array_equal(cache.training_frame(clip, 0.4), training)


def test_a_training_frame_is_the_middle_of_its_span(cache, clips, monkeypatch):
    cache.store(clips[0])
    read, names = zipfile.ZipFile.read, []
    monkeypatch.setattr(zipfile.ZipFile, 'read', lambda archive, name: names.append(name) or read(archive, name))
    frames = np.stack([cache.training_frame(clips[0], position) for position in (0, 0.06, 0.5, 0.999)])
    assert frame_numbers(frames) == [2, 2, 42, 77] and len(names) == 4
    with pytest.raises(HclError, match='position'):
        cache.training_frame(clips[0], 1)


def test_open_reads_the_settings(tmp_path):
    assert KeyframeCache.open(tmp_path / 'cache') is None
    KeyframeCache(tmp_path / 'cache', 3, 4, None, True).create()
    cache = pickle.loads(pickle.dumps(KeyframeCache.open(tmp_path / 'cache')))  # as a spawned worker gets it
    assert cache.settings == dict(count=3, train_count=4, short_side=None, fast=True)


def test_other_settings_and_newer_versions_are_refused(cache, clips):
    rival = KeyframeCache(cache.folder, count=5)
    cache.create()
    with pytest.raises(HclError, match='count=10, not 5'):
        rival.store(clips[0])
    with pytest.raises(HclError, match='short_side=256, not None'):
        KeyframeCache(cache.folder, short_side=None)
    path = cache.folder / 'keyframe-cache.json'
    path.write_text(json.dumps({**json.loads(path.read_text()), 'version': 99}))
    for make in (KeyframeCache, KeyframeCache.open):
        with pytest.raises(HclError, match='keyframe-cache version 99'):
            make(cache.folder)


def test_entries_made_with_other_settings_are_not_used(cache, clips):
    cache.store(clips[0])
    (cache.folder / 'keyframe-cache.json').unlink()
    with pytest.warns(HclWarning, match='another cache'):
        assert not KeyframeCache(cache.folder, short_side=16).has(clips[0])


def test_a_change_that_keeps_size_and_time_makes_an_entry_stale(cache, clips):
    clip = clips[0]
    let_the_clock_pass()
    cache.store(clip)
    data, before = clip.read_bytes(), clip.stat()
    clip.write_bytes(data.replace(b'x264', b'X264'))
    os.utime(clip, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert not cache.has(clip)
    let_the_clock_pass()
    assert not cache.has(clip)
    shutil.copy(clips[3], clip)
    assert frame_numbers(cache.keyframes(clip))[0] == 7
    clip.unlink()
    assert not cache.has(clip)
    with pytest.raises(ClipError, match='no such clip'):
        cache.keyframes(clip)


def test_a_clip_that_changes_while_it_is_read_is_not_stored(cache, clips, monkeypatch):
    read = keyframe_cache.read_frames_at
    monkeypatch.setattr(keyframe_cache, 'read_frames_at', lambda *a, **k: read(shutil.copy(clips[1], a[0]), a[1], **k))
    with pytest.raises(ClipError, match='changed'):
        cache.store(clips[0])
    assert not entries(cache)


def test_a_stored_clip_is_not_read_again(cache, clips, monkeypatch):
    let_the_clock_pass()
    cache.store(clips[0])
    monkeypatch.setattr('hashlib.file_digest', lambda *_: pytest.fail('the clip was read'))
    assert cache.has(clips[0])


def test_folders_of_frames(cache, tmp_path):
    folder = tmp_path / 'frames'
    folder.mkdir()
    for number in range(10):
        cv2.imwrite(str(folder / f'{number}.png'), FRAMES[number])
    cache.store(folder)
    assert cache.has(folder) and np.array_equal(cache.keyframes(folder), FRAMES[:10])
    cv2.imwrite(str(folder / '4.png'), FRAMES[50])
    assert not cache.has(folder)


def test_filling_names_bad_clips_and_resumes(cache, clips, write, tmp_path, monkeypatch, capsys):
    bad = [write('empty.mp4', b''), write_sound(tmp_path / 'sound.mp4'), tmp_path / 'absent.mp4']
    faults = fill_cache(cache, [*bad, *clips, clips[0]], 3, True)
    assert list(faults) == list(map(str, bad)) and 'is empty' in faults[str(bad[0])]
    assert '7/7' in capsys.readouterr().err
    forbid_decoding(monkeypatch)
    assert fill_cache(cache, clips, 0, False) == {}
    assert all(map(cache.has, clips)) and not capsys.readouterr().err


@pytest.mark.parametrize(
    'damage', [lambda data: b'', lambda data: data[:-500], lambda data: data[:200] + bytes(50) + data[250:]]
)
def test_a_damaged_entry_is_passed_over_and_then_replaced(cache, clips, damage):
    cache.store(clips[0])
    whole = entries(cache)
    (entry,) = cache.folder.glob('clips/*/*.zip')
    entry.write_bytes(damage(entry.read_bytes()))
    with pytest.warns(HclWarning, match='damaged'):
        assert np.array_equal(cache.keyframes(clips[0]), read_keyframes(clips[0], 10))
        fill_cache(cache, clips[:1], 1, False)
    assert entries(cache) == whole


def test_a_full_disk_stops_the_run_and_leaves_nothing(cache, clips, monkeypatch):
    write = zipfile.ZipFile.writestr

    def write_until_full(archive, info, data):
        if info.filename.startswith('train'):
            raise OSError(errno.ENOSPC, 'No space left on device')
        write(archive, info, data)

    with monkeypatch.context() as patch, pytest.raises(HclError, match='No space left'):
        patch.setattr(zipfile.ZipFile, 'writestr', write_until_full)
        fill_cache(cache, clips, 2, False)
    assert not list(cache.folder.glob('clips/*/*'))
    assert fill_cache(cache, clips, 2, False) == {} and all(map(cache.has, clips))


def test_a_killed_run_and_two_at_once_end_like_a_clean_one(cache, clips, tmp_path):
    clean = KeyframeCache(tmp_path / 'clean')
    fill_cache(clean, clips, 1, False)
    assert start_filling(cache.folder, clips, kill_at=40).wait() == -signal.SIGKILL
    assert [cache.has(clip) for clip in clips] == [True, False, False, False]
    (partial,) = cache.folder.glob('clips/*/.partial-*')
    os.utime(partial, (0, 0))
    runs = [start_filling(cache.folder, clips) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert entries(cache) == entries(clean) and not partial.exists()


@pytest.mark.skipif(not Path('/proc/self/statm').exists(), reason='measures through /proc')
def test_a_data_loader_worker_stays_flat(cache, clips):
    from torch.utils.data import DataLoader

    def read(index):
        clip = clips[index % 4]
        cache.training_frame(clip, index % 7 / 7)
        return len(os.listdir('/proc/self/fd')), int(Path('/proc/self/statm').read_text().split()[1])

    fill_cache(cache, clips[:2], 2, False)  # the others are decoded
    loader = DataLoader(range(2300), None, num_workers=1, collate_fn=read, multiprocessing_context='fork')
    (files, pages), *_, (files_after, pages_after) = list(loader)[300:]
    assert files_after <= files and (pages_after - pages) * os.sysconf('SC_PAGE_SIZE') < 8 << 20


def test_the_version_1_sample_opens_anywhere(tmp_path, monkeypatch):
    sample = shutil.copytree(ROOT / 'tests/samples/keyframe-cache-v1', tmp_path / 'moved', copy_function=shutil.copy)
    forbid_decoding(monkeypatch)
    cache, clip = KeyframeCache.open(sample), sample / 'clip.mp4'
    assert cache.settings == dict(count=2, train_count=3, short_side=24, fast=False)
    assert cache.has(clip) and cache.keyframes(clip).shape == (2, 24, 48, 3)
    assert frame_numbers(cache.keyframes(clip)) == [3, 9]
    assert frame_numbers(cache.training_frame(clip, 0.9)[None]) == [10]
