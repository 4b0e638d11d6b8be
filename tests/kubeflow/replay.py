"""Follows a Dockerfile's steps with no Docker, in a minimal Debian 13 tree. It needs root."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path
from string import Template

BASE = "python:3.11-slim-trixie"
# What that image keeps beside a minimal Debian: the libraries of Python's own modules.
PACKAGES = "ca-certificates,netbase,tzdata,libffi8,libsqlite3-0,libreadline8t64,libncursesw6"
CERTIFICATES = "etc/ssl/certs/ca-certificates.crt"
ENTER = """
tree=$1; mounts=$2; shift 2
for folder in /proc /dev /sys; do mount --rbind $folder "$tree$folder"; done
eval "$mounts"
exec "$@"
"""


@dataclass(frozen=True)
class Image:
    tree: Path
    environment: dict[str, str] = field(default_factory=dict)
    user: str = "0:0"
    folder: str = "/"
    command: tuple[str, ...] = ()

    def run(self, *command: str, mounts: str = "") -> str:
        uid = self.user.partition(":")[0]
        accounts = (line.split(":") for line in (self.tree / "etc/passwd").read_text().splitlines())
        variables = {"HOME": next(each[5] for each in accounts if each[2] == uid)}
        variables |= dict.fromkeys(("SSL_CERT_FILE", "PIP_CERT"), f"/{CERTIFICATES}")
        inside = ["chroot", f"--userspec={self.user}", self.tree, "env", "-i", "-C", self.folder]
        inside += [f"{name}={value}" for name, value in (variables | self.environment).items()]
        outside = ["unshare", "--mount", "sh", "-ec", ENTER, "enter", self.tree, mounts]
        done = subprocess.run([*outside, *inside, *command], capture_output=True, text=True)
        assert done.returncode == 0, f"{command}\n{done.stdout[-2000:]}\n{done.stderr[-4000:]}"
        return done.stdout


def base_image(tree: Path) -> Image:
    """This machine's Python 3.11, with no package but pip, stands in for the image's."""
    bootstrap = ["debootstrap", "--variant=minbase", f"--include={PACKAGES}", "trixie", tree]
    subprocess.run(bootstrap, check=True, capture_output=True)
    prefix, local = Path(sys.base_prefix), tree / "usr/local"
    skipped = shutil.ignore_patterns("site-packages", "test", "EXTERNALLY-MANAGED")
    shutil.copytree(prefix / "lib/python3.11", local / "lib/python3.11", ignore=skipped)
    for library in prefix.glob("lib/libpython3.11.so*"):
        shutil.copy(library, local / "lib")
    shutil.copy(prefix / "bin/python3.11", local / "bin")
    for name in ("python", "python3"):
        (local / "bin" / name).symlink_to("python3.11")
    for file in (CERTIFICATES, "etc/hosts", "etc/resolv.conf"):
        shutil.copy(f"/{file}", tree / file)
    image = Image(tree, {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin", "LANG": "C.UTF-8"})
    image.run("sh", "-c", "ldconfig && python -m ensurepip --default-pip")
    return image


def write_context(dockerfile: Path, root: Path, context: Path) -> None:
    """Understands a list that ignores all, and then names what to keep."""
    ignored = dockerfile.with_suffix(".dockerignore").read_text()
    context.mkdir()
    for name in re.findall(r"^!(.+?)/?$", ignored, re.MULTILINE):
        subprocess.run(["cp", "-r", root / name, context], check=True)


def build(dockerfile: Path, context: Path, base: Image, folder: Path) -> dict[str, Image]:
    """Every stage, by name."""
    images, stage = {BASE: base}, ""
    steps = re.findall(r"^([A-Z]+) (.+)", dockerfile.read_text().replace("\\\n", ""), re.MULTILINE)
    for instruction, text in steps:
        if instruction == "FROM":
            parent, _, stage = text.split()
            subprocess.run(["cp", "-a", images[parent].tree, folder / stage], check=True)
            images[stage] = replace(images[parent], tree=folder / stage)
        else:
            images[stage] = _after(instruction, text, images[stage], images, context)
    return images


def _after(instruction: str, text: str, image: Image, images: dict, context: Path) -> Image:
    match instruction:
        case "ENV":
            pairs = (pair.split("=", 1) for pair in shlex.split(text))
            more = {name: Template(value).substitute(image.environment) for name, value in pairs}
            return replace(image, environment=image.environment | more)
        case "USER":
            return replace(image, user=text)
        case "WORKDIR":
            return replace(image, folder=text)
        case "CMD":
            return replace(image, command=tuple(json.loads(text)))
        case "COPY":
            source, target = text.split()
            subprocess.run(["cp", "-rT", context / source, f"{image.tree}{target}"], check=True)
        case "RUN":
            mounts = ""
            if mount := re.match(r"--mount=from=(\w+),source=(\S+),target=(\S+) ", text):
                source, target = f"{images[mount[1]].tree}{mount[2]}", f"{image.tree}{mount[3]}"
                os.makedirs(target)
                mounts, text = shlex.join(["mount", "--bind", source, target]), text[mount.end() :]
            image.run("sh", "-c", text, mounts=mounts)
        case _:
            raise NotImplementedError(instruction)
    return image
