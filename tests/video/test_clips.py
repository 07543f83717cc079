"""The frames that are read equal those of a plain full decode."""

import csv
import gc
import os
import struct
import warnings
from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest

from hcl_mm.errors import HclError, HclWarning
from hcl_mm.video import clips as video
from hcl_mm.video import seeking as video_seeking
from hcl_mm.video.clips import ClipInfo, check_clip, read_frames_at, read_keyframes, shrink
from hcl_mm.video.keyframe_cache import KeyframeCache
from tests.clips import frame_numbers, numbered_frames, write_clip

FRAMES = numbered_frames(300)
UNEVEN = np.cumsum(np.random.default_rng(0).choice([1, 1, 2, 9], 300)).tolist()
OPEN_GOP = {'x264-params': 'open-gop=1'}
KINDS = {
    'b-frames.mp4': dict(b_frames=3),
    'b-frames.mkv': dict(b_frames=3),
    'b-frames.ts': dict(b_frames=3),
    'b-frames.flv': dict(b_frames=3),
    'no-b-frames.avi': dict(b_frames=0),
    'long-gop.mp4': dict(gop=250),
    'all-intra.mov': dict(gop=1, b_frames=0),
    'open-gop.mp4': dict(options=OPEN_GOP, b_frames=4),
    'open-gop.mkv': dict(options=OPEN_GOP, b_frames=4),
    'variable-rate.mp4': dict(times=UNEVEN),
    'variable-rate.mkv': dict(times=UNEVEN),
    'late-start.mp4': dict(times=range(100, 400)),
    'edit-list.mp4': dict(times=range(-17, 283)),
    'fragmented.mp4': dict(muxer={'movflags': 'frag_keyframe+empty_moov'}),
    'live.mkv': dict(muxer={'live': '1'}),
    '10-bit.mp4': dict(pix_fmt='yuv420p10le'),
    'hevc.mp4': dict(codec='libx265'),
    'vp9.webm': dict(codec='libvpx-vp9', b_frames=0, options={'deadline': 'realtime', 'cpu-used': '8'}),
    'mpeg2.ts': dict(codec='mpeg2video'),
    'wmv2.wmv': dict(codec='wmv2', b_frames=0),
}
KINDS_THAT_MISLEAD = {
    'b-frames.avi': dict(b_frames=3),
    'mpeg4.avi': dict(codec='mpeg4'),
    'mpeg2.mpg': dict(codec='mpeg2video'),
    'intra-refresh.mp4': dict(b_frames=0, options={'intra-refresh': '1'}),
    'no-timestamps.h264': dict(),
}


def plain_decode(path):
    """Every frame, its time, and the time at which the clip ends."""
    with av.open(str(path)) as container:
        container.streams.video[0].thread_count = 1
        frames = list(container.decode(video=0))
    times = [frame.pts for frame in frames]
    if None in times or times != sorted(set(times)):
        return frames, list(range(len(frames))), len(frames)
    return frames, times, times[-1] + (frames[-1].duration or times[-1] - times[-2])


def plain_keyframes(decoded, count):
    frames, times, end = decoded
    middles = [times[0] + Fraction(2 * span + 1, 2 * count) * (end - times[0]) for span in range(count)]
    chosen = [frames[sum(time <= middle for time in times) - 1] for middle in middles]
    return np.stack([frame.to_ndarray(format='bgr24', threads=1) for frame in chosen])


def assert_exact(path):
    decoded = plain_decode(path)
    for count in (1, 2, 3, 10, 47, 400):
        assert np.array_equal(read_keyframes(path, count), plain_keyframes(decoded, count)), count
    assert check_clip(path).frames == len(decoded[0])


@pytest.fixture
def no_full_decode(monkeypatch):
    monkeypatch.setattr(video, 'timeline_from_decoding', lambda path: pytest.fail(f'{path} was decoded in full'))


@pytest.fixture(scope='module')
def clip(tmp_path_factory):
    return write_clip(tmp_path_factory.mktemp('clip') / 'clip.mp4', FRAMES[:100], gop=20, b_frames=3)


@pytest.mark.parametrize('folder', ['decord', 'intel', 'mdn', 'mediabunny', 'torchcodec'])
def test_real_clips(real_data, folder, no_full_decode):
    root = real_data('videos')
    rows = csv.DictReader((root / 'index.csv').read_text().splitlines())
    rows = [row for row in rows if row['file'].startswith(folder)]
    assert rows
    for row in rows:
        path = root / row['file']
        expected = plain_keyframes(plain_decode(path), 10)
        size = round(int(row['coded_w']) * Fraction(row['sar'] or 1)), int(row['coded_h'])
        expected = np.rot90([cv2.resize(frame, size) for frame in expected], int(row['rotation_pyav']) // 90, (1, 2))
        tolerance = 0 if size[0] == int(row['coded_w']) else 2  # FFmpeg and OpenCV stretch a little differently
        assert np.abs(read_keyframes(path, 10).astype(np.int16) - expected).mean() <= tolerance, path
        assert check_clip(path).frames == int(row['decoded_frames']), path


@pytest.mark.parametrize('name', KINDS)
def test_generated_clips_are_exact_without_a_full_decode(tmp_path, name, no_full_decode):
    assert_exact(write_clip(tmp_path / name, FRAMES, **KINDS[name]))


@pytest.mark.filterwarnings('ignore::hcl_mm.errors.HclWarning')
@pytest.mark.parametrize('name', KINDS_THAT_MISLEAD)
def test_clips_whose_packets_mislead(tmp_path, name):
    assert_exact(write_clip(tmp_path / name, FRAMES[:120], **KINDS_THAT_MISLEAD[name]))


def test_each_frame_of_open_groups_read_alone(tmp_path, no_full_decode):
    path = write_clip(tmp_path / 'clip.mp4', FRAMES[:50], options=OPEN_GOP, b_frames=4)
    alone = [read_frames_at(path, [number / 50])[0] for number in range(50)]
    assert np.array_equal(alone, plain_keyframes(plain_decode(path), 50))


def test_the_middles_of_equal_spans(clip):
    assert frame_numbers(read_keyframes(clip, 10)) == list(range(5, 100, 10))
    assert frame_numbers(read_keyframes(str(clip), 3)) == [16, 50, 83]
    assert check_clip(clip) == ClipInfo(frames=100, seconds=4.0, size=(96, 48))


def test_positions_keep_their_order(clip):
    assert frame_numbers(read_frames_at(clip, [np.nextafter(1, 0), 0, 0.29, 0.29, 0.575])) == [99, 0, 29, 29, 57]
    assert frame_numbers(read_frames_at(clip, np.float32([0.5, 0.25]))) == [50, 25]


def test_a_frame_that_stays_long_is_taken_often(tmp_path):
    path = write_clip(tmp_path / 'clip.mkv', FRAMES[:5], times=[0, 1, 7, 8, 9])
    assert frame_numbers(read_keyframes(path, 10)) == [0, 1, 1, 1, 1, 1, 1, 2, 3, 4]


def test_an_edit_list_hides_frames(tmp_path):
    path = write_clip(tmp_path / 'clip.mp4', FRAMES[:37], times=range(-17, 20))
    assert frame_numbers(read_keyframes(path, 20)) == list(range(17, 37))


@pytest.mark.parametrize(('length', 'expected'), [(1, [0] * 6), (3, [0, 0, 1, 1, 2, 2])])
def test_short_clips_repeat_frames(tmp_path, length, expected):
    assert frame_numbers(read_keyframes(write_clip(tmp_path / 'clip.mp4', FRAMES[:length]), 6)) == expected


def test_fast_takes_the_nearest_i_frames(clip):
    assert frame_numbers(read_frames_at(clip, [0.05, 0.15, 0.49, 0.51, 0.99], fast=True)) == [0, 20, 40, 60, 80]


def test_no_packet_is_decoded_twice_or_in_vain(clip, monkeypatch):
    runs, plan = [], video_seeking.plan_runs
    monkeypatch.setattr(video_seeking, 'plan_runs', lambda *arguments: runs.extend(plan(*arguments)) or runs)
    read_frames_at(clip, [0.22, 0.3, 0.8])
    assert [run.first for run in runs] == [20, 80]
    assert runs[0].last < 34 and runs[1].last == 80


def retime(source, target, change):
    """Copy a clip, giving each packet the time that ``change`` makes of its number and its own."""
    with av.open(str(source)) as old, av.open(str(target), 'w') as new:
        stream = new.add_stream_from_template(old.streams.video[0])
        for number, packet in enumerate(packet for packet in old.demux(video=0) if packet.size):
            packet.stream, packet.pts = stream, change(number, packet.pts)
            packet.dts = number - 1000
            new.mux(packet)
    return target


@pytest.mark.parametrize('b_frames', [0, 3])
@pytest.mark.parametrize(
    'change',
    [
        pytest.param(lambda number, pts: pts // 120 * 120, id='repeated'),
        pytest.param(lambda number, pts: pts + 20_000 * (number == 7), id='outlier'),
        pytest.param(lambda number, pts: pts - 1990 * (number >= 60), id='reset'),
    ],
)
def test_bad_timestamps(tmp_path, change, b_frames):
    path = retime(write_clip(tmp_path / 'a.mkv', FRAMES[:100], b_frames=b_frames), tmp_path / 'b.mkv', change)
    with pytest.warns(HclWarning, match='b.mkv.*timestamps'):
        assert frame_numbers(read_keyframes(path, 10)) == list(range(5, 100, 10))
        assert_exact(path)


def test_timestamps_in_decoding_order(tmp_path):
    source = write_clip(tmp_path / 'a.mkv', FRAMES[:100], b_frames=3)
    assert_exact(retime(source, tmp_path / 'b.mkv', lambda number, pts: 40 * number))


def test_a_recording_that_begins_between_i_frames(tmp_path):
    path = write_clip(tmp_path / 'clip.ts', FRAMES[:100])
    data = path.read_bytes()
    path.write_bytes(data[len(data) // 188 // 3 * 188 :])
    assert_exact(path)


def test_a_stream_that_changes_size_keeps_its_first(tmp_path):
    small = write_clip(tmp_path / 'a.ts', FRAMES[:50], b_frames=0)
    large = write_clip(tmp_path / 'b.ts', numbered_frames(100, 96, 192)[50:], b_frames=0, times=range(50, 100))
    small.write_bytes(small.read_bytes() + large.read_bytes())
    frames = read_keyframes(small, 4)
    assert frames.shape == (4, 48, 96, 3) and frame_numbers(frames) == [12, 37, 62, 87]


@pytest.mark.parametrize('claimed', [0, 7, 5000])
def test_a_wrong_frame_count(tmp_path, claimed):
    path = write_clip(tmp_path / 'clip.avi', FRAMES[:40], b_frames=0)
    data = bytearray(path.read_bytes())
    struct.pack_into('<I', data, data.index(b'avih') + 24, claimed)  # dwTotalFrames
    struct.pack_into('<I', data, data.index(b'strh') + 40, claimed)  # dwLength
    path.write_bytes(data)
    assert frame_numbers(read_keyframes(path, 4)) == [5, 15, 25, 35]


@pytest.mark.parametrize('mirror', [False, True])
@pytest.mark.parametrize('rotation', [0, 90, 180, 270])
def test_rotation_and_mirroring(tmp_path, rotation, mirror):
    path = write_clip(tmp_path / 'clip.mp4', FRAMES[:30], rotation=rotation, mirror=mirror)
    expected = np.rot90(plain_keyframes(plain_decode(path), 3), rotation // 90, (1, 2))
    assert np.array_equal(read_keyframes(path, 3), expected[:, :, ::-1] if mirror else expected)


def test_pixels_are_made_square_before_turning(tmp_path):
    path = write_clip(tmp_path / 'clip.mp4', FRAMES[:9], aspect=Fraction(3, 2), rotation=90)
    assert check_clip(path).size == (48, 144)
    assert frame_numbers(np.rot90(read_keyframes(path, 3), -1, (1, 2))) == [1, 4, 7]


@pytest.mark.parametrize('pix_fmt', ['yuv420p', 'yuvj420p', 'yuv420p10le', 'yuv444p'])
def test_colours_come_back_as_bgr(tmp_path, pix_fmt):
    frames = np.full((3, 32, 32, 3), (200, 90, 20), np.uint8)
    read = read_keyframes(write_clip(tmp_path / 'clip.mp4', frames, pix_fmt=pix_fmt), 3)
    assert read.dtype == np.uint8 and np.abs(read.astype(int) - frames).max() <= 4


def test_the_colour_matrix_of_the_stream_is_used(tmp_path):
    frames = np.full((3, 32, 32, 3), (30, 180, 40), np.uint8)
    path = write_clip(tmp_path / 'clip.mp4', frames, options={'x264-params': 'colormatrix=bt709'})
    stored = plain_decode(path)[0][0].to_ndarray().astype(float)
    y, u, v = (stored[0, 0] - 16) / 219, (stored[32, 0] - 128) / 224, (stored[40, 0] - 128) / 224
    red, blue = y + 1.5748 * v, y + 1.8556 * u  # ITU-R BT.709
    green = (y - 0.2126 * red - 0.0722 * blue) / 0.7152
    assert np.abs(read_keyframes(path, 1) - 255 * np.array([blue, green, red])).max() <= 4


def test_a_folder_of_frames_in_natural_order(tmp_path):
    for number, frame in enumerate(FRAMES[:20]):
        cv2.imwrite(str(tmp_path / f'frame_{number}.PNG'), frame)
    (tmp_path / '._frame_0.png').write_bytes(b'a Mac made this')
    (tmp_path / 'notes.txt').write_text('not a frame')
    assert np.array_equal(read_keyframes(tmp_path, 10), FRAMES[1:20:2])
    assert np.array_equal(read_frames_at(tmp_path, [0.15], fast=True), FRAMES[3:4])
    assert check_clip(tmp_path) == ClipInfo(20, None, (96, 48))


@pytest.mark.parametrize('name', ['Müller 視頻.mp4', 'concat:a|b.mp4', 'a%03d?.mp4', os.fsdecode(b'\xfc.mp4')])
def test_a_name_is_only_a_name(clip, tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    Path(name).write_bytes(clip.read_bytes())
    assert frame_numbers(read_keyframes(name, 1)) == [50]


def test_shrink(clip):
    frames = read_keyframes(clip, 3)
    assert shrink(frames, 24).shape == (3, 24, 48, 3)
    assert shrink(frames, 256) is frames and shrink(frames, None) is frames
    assert np.array_equal(read_keyframes(clip, 3, short_side=20), shrink(frames, 20))


def test_bad_arguments(clip):
    for count in (0, -1, 2.5):
        with pytest.raises(HclError, match='count'):
            read_keyframes(clip, count)
    for positions in ([], [1.0], [-0.1], [float('nan')]):
        with pytest.raises(HclError, match='position'):
            read_frames_at(clip, positions)


@pytest.mark.skipif(not Path('/proc/self/statm').exists(), reason='measures through /proc')
def test_memory_and_open_files_stay_flat(tmp_path):
    good = write_clip(tmp_path / 'good.mp4', numbered_frames(12, 96, 128), gop=6, rotation=90)
    untimed = write_clip(tmp_path / 'untimed.h264', FRAMES[:4])
    cut = write_clip(tmp_path / 'cut.mkv', FRAMES[:12])
    cut.write_bytes(cut.read_bytes()[:-200])
    cache = KeyframeCache(tmp_path / 'cache')
    cache.store(good)

    def use(reads):
        for read in range(reads):
            read_frames_at(good, [read % 12 / 12])
            cache.training_frame(good, read % 12 / 12)
            if read % 10 == 0:
                read_keyframes(untimed, 2)
                assert not cache.has(cut)
                with pytest.raises(video.ClipError):
                    read_keyframes(cut, 2)
        files = len(os.listdir('/proc/self/fd'))
        return files, int(Path('/proc/self/statm').read_text().split()[1]) * os.sysconf('SC_PAGE_SIZE')

    gc.collect()
    with warnings.catch_warnings():
        warnings.simplefilter('ignore', HclWarning)
        (files, memory), (files_after, memory_after) = use(300), use(2000)
    assert files_after <= files
    assert memory_after - memory < 8 << 20  # keeping one frame a read would take 70 MB


def test_metadata_that_is_not_utf8_does_no_harm(tmp_path):
    path = write_clip(tmp_path / 'a.mkv', FRAMES[:20])
    expected = read_keyframes(path, 2)
    assert b'Lavf' in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b'Lavf', b'Caf\xe9'))
    assert np.array_equal(read_keyframes(path, 2), expected)
