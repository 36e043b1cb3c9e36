import pytest

from tests.readers.samples import Read, encoded


@pytest.fixture
def read(tmp_path):
    """Reads content from a file whose name says nothing about it."""

    def read(content, **options):
        (tmp_path / "file").write_bytes(encoded(content))
        return Read(tmp_path / "file", **options)

    return read
