"""Small files. An artifact's folder may be a URL. Nothing here imports TensorFlow."""

from pathlib import Path


def is_url(folder: str | Path) -> bool:
    return "://" in str(folder)


def read_file(folder: str | Path, name: str) -> bytes:
    if not is_url(folder):
        return Path(folder, name).read_bytes()
    from apache_beam.io.filesystems import FileSystems  # takes seconds to import

    with FileSystems.open(FileSystems.join(folder, name)) as file:
        return file.read()


def write_file(folder: str | Path, name: str, content: bytes) -> None:
    from apache_beam.io.filesystems import FileSystems

    with FileSystems.create(FileSystems.join(str(folder), name)) as file:
        file.write(content)


def replace_file(file: Path, text: str) -> None:
    """By one rename, so that a reader never sees a part of it."""
    file.parent.mkdir(parents=True, exist_ok=True)
    partial = file.with_suffix(".partial")
    partial.write_text(text, "utf-8")
    partial.replace(file)
