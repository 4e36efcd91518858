"""Which distribution this is."""

import distro


def os_release(path: str = "") -> dict[str, str]:
    """The fields of os-release as they are written, with their names in lower case. A damaged file names nothing.

    distro.id() and its like would rename some distributions, and run lsb_release.
    """
    try:
        fields = distro.LinuxDistribution(os_release_file=path).os_release_info()
    except ValueError:
        return {}
    return {name.removeprefix("\ufeff"): value for name, value in fields.items()}
