"""FATWOOD_CUDA_MIRROR names a folder in any of the ways that Windows writes one."""

import pytest

from fatwood.toolchain.install.mirror import Mirror


@pytest.mark.parametrize("spelling", ['"{}"', "\\\\?\\{}", "file:///{}", "file://{}"])
def test_a_file_is_read_from_a_folder(tmp_path, monkeypatch, spelling):
    (tmp_path / "a mirror" / "part").mkdir(parents=True)
    (tmp_path / "a mirror" / "part" / "a.zip").write_bytes(b"content")
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", spelling.format(tmp_path / "a mirror"))
    Mirror().download("part/a.zip", tmp_path / "copy", 7, lambda received: None)
    assert (tmp_path / "copy").read_bytes() == b"content"


@pytest.mark.parametrize("text", [r"\\nas\cuda\redist", "file://nas/cuda/redist", "file://///nas/cuda/redist/"])
def test_a_share_is_a_folder(monkeypatch, text):
    monkeypatch.setenv("FATWOOD_CUDA_MIRROR", text)
    assert Mirror().name == r"\\nas\cuda\redist"  # The share is only named, and never opened.
