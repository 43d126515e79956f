"""The toolchain store's format version."""

import pytest

from fatwood.cache.checksums import write_checksummed
from fatwood.toolchain import probe_cache


@pytest.fixture
def format_file(tmp_path, monkeypatch):
    monkeypatch.setenv("FATWOOD_CACHE_DIR", str(tmp_path))
    probe_cache.mark_store_format()
    return tmp_path / "toolchains" / "format"


def test_a_store_of_a_later_format_is_refused(format_file):
    write_checksummed(format_file, 2)
    with pytest.raises(probe_cache.UnknownStoreFormat, match="has format 2"):
        probe_cache.root()


def test_a_damaged_version_is_not_taken_for_a_later_one(format_file):
    whole = format_file.read_bytes()
    format_file.write_bytes(whole[:-1] + b"9")
    probe_cache.mark_store_format()
    assert format_file.read_bytes() == whole
