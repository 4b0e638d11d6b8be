"""Makes the first attempt of a write fail, and leave half of its file behind."""

import os
import traceback
from collections.abc import Callable


class InjectedFault(OSError):
    pass


def break_writes(patch: Callable, is_first: Callable[[str], bool], depth: int) -> None:
    """`is_first` is given the last `depth` lines of our code that lead to a write."""
    import tensorflow as tf
    from apache_beam.io.localfilesystem import LocalFileSystem

    def fail_if_first(path, content=b"half"):
        callers = traceback.extract_stack()[:-2]
        ours = [f"{each.name}-{each.lineno}" for each in callers if "/pipeline/" in each.filename]
        if is_first(" ".join(ours[-depth:]) or f"{callers[-1].name}-{callers[-2].name}"):
            os.makedirs(os.path.dirname(path), exist_ok=True)
            with open(path, "wb") as file:
                file.write(content)
            raise InjectedFault(path)

    def failing(write, place):
        def call(*arguments, **options):
            fail_if_first(arguments[place])
            return write(*arguments, **options)

        return call

    class File(tf.io.gfile.GFile):
        def write(self, content):
            fail_if_first(self.name)
            super().write(content)

    patch(LocalFileSystem, "create", failing(LocalFileSystem.create, 1))
    patch(tf.io, "TFRecordWriter", failing(tf.io.TFRecordWriter, 0))
    patch(tf.io.gfile, "GFile", File)
