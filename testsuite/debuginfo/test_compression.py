"""Compressed kernels, modules and sections are unpacked without other programs."""

import gzip
import lzma
import random

import pytest
import zstandard

from harness.layouts import elf_file, kernel_image, refused
from stapy.elf.file import ElfFile
from stapy.support.compression import decompress
from stapy.targets.kernel import boot_images

PACKERS = {"gzip": gzip.compress, "xz": lzma.compress, "zstd": zstandard.compress}


@pytest.mark.parametrize("method", PACKERS)
def test_a_kernel_is_found_between_its_decompressor_and_its_trailer(method):
    kernel = kernel_image(b"k" * 20) + random.Random(0).randbytes(1000) * 2500
    packed = PACKERS[method](kernel)
    image = b"code" + packed[:6] + b"\xff" * 64 + packed + b"the size, and more code"
    assert boot_images.decompress_kernel(image) == kernel


@pytest.mark.parametrize("method", PACKERS)
def test_no_more_than_the_limit_is_unpacked(method):
    assert decompress(method, PACKERS[method](bytes(3 << 20)), 1_500_000) == bytes(1_500_000)


def test_every_zstd_frame_is_read():
    parts = [b"first", bytes(1 << 20), b"", b"last"]
    assert decompress("zstd", b"".join(map(zstandard.compress, parts)), 1 << 30) == b"".join(parts)


def test_a_module_in_zstd_is_read_unless_it_is_cut_short(tmp_path):
    packed = zstandard.compress(elf_file(b"m" * 20) + random.Random(0).randbytes(100))
    (module := tmp_path / "some.ko.zst").write_bytes(packed)
    assert ElfFile(module).build_id == b"m" * 20
    module.write_bytes(packed[: len(packed) // 2])
    with refused("bad-debuginfo"):
        ElfFile(module)
