"""Whether a file that was found by looking upward from the current folder may steer cudadoctor.

Anyone can leave one in /tmp, so as in git it must be the user's own. Where its owner is plainly someone that the
user works with, it counts too.
"""

from __future__ import annotations

import os
import stat

from cudadoctor.facts.wants import ForeignFile
from cudadoctor.host.machine import Host
from cudadoctor.probes.system import container

SHARE_THE_HOST = ("apptainer", "enroot")  # these engines show the host's own /tmp, and its other users' files


def foreign(host: Host, path: str) -> ForeignFile | None:
    """Nothing for a file that is trusted. Of a link, both ends must be."""
    for name in path, host.real(path):
        file, folder = host.lstat(name), host.stat(os.path.dirname(name))
        if file and folder and not is_trusted(host, file, folder):
            return ForeignFile(path, file.st_uid, is_planted=is_open_to_strangers(folder, file))
    return None


def is_trusted(host: Host, file: os.stat_result, folder: os.stat_result) -> bool:
    if file.st_uid in (0, host.uid):
        return True
    if host.uid == 0 and host.env.get("SUDO_UID") == str(file.st_uid):
        return True
    if is_shared_with_group(host, folder):
        return True
    # A checkout that is mounted or copied into a container keeps the id that its owner has outside.
    return not is_open_to_strangers(folder, file) and container(host) not in ("", *SHARE_THE_HOST)


def is_shared_with_group(host: Host, folder: os.stat_result) -> bool:
    """The user's group may write there, and nobody else. A sticky folder is for people who distrust each other."""
    is_public = folder.st_mode & (stat.S_IWOTH | stat.S_ISVTX)
    return folder.st_gid in host.groups and bool(folder.st_mode & stat.S_IWGRP) and not is_public


def is_open_to_strangers(folder: os.stat_result, file: os.stat_result) -> bool:
    """Anyone could have put the file there."""
    return bool(folder.st_mode & stat.S_IWOTH) and file.st_uid != folder.st_uid


def is_planted(host: Host, folder: str, path: str) -> bool:
    """A stranger has left the path below a folder such as /tmp, so it is no part of the user's project there."""
    file, place = host.lstat(path), host.stat(folder)
    return bool(file and place and is_open_to_strangers(place, file) and not is_trusted(host, file, place))
