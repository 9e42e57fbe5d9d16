"""The `mocap:` clips: DeepMimic's motion capture for the humanoid, downloaded on first use."""

import importlib.util
import os
from pathlib import Path

from handspring.base.cache import cache_folder
from handspring.base.errors import InputError, suggest

MOCAP = "mocap:"
# At this commit the files are MIT-licensed and equal to PyBullet's copies, byte for byte. A later
# one turns the spinkick to face another way, which the shipped policy cannot follow.
_COMMIT = "e96eccbc88c8b4b5e9dddf172375afff0932ca41"
_ADDRESS = f"https://raw.githubusercontent.com/xbpeng/DeepMimic/{_COMMIT}/data/motions"
_PREFIX = "humanoid3d_"
SHA256 = {
    "backflip": "ffc5e117f69364e239eeedc86d6a30ab854500a375a1c137a405f1b7652905e6",
    "cartwheel": "17453459a40ec4ea08346072748ae3c7c384b49e619753e9779637fa8a9f7c49",
    "crawl": "104a3b675131a43e7a214e24c0ed631c6a0d814b85c8b66b71ce63b23a5731ae",
    "dance_a": "15ef3731f594edc9ed078170f1075815cc164acaca9e35a46db12a31ac64b717",
    "dance_b": "b5a9d7a3f2304f6242776d7ff6d19d1f6bcb98d78d68622761c3843b614a92b5",
    "getup_facedown": "1bd1a96e9175f65eb66e10f225473b4467bd70c68e283f4006b2ab090e337c0b",
    "getup_faceup": "5936c32d51dad9b0cd5e61df681079d160436cdce845c312f200d7a347c4040d",
    "jump": "a433557e94b193d8a95530572a0e32f387eb6d9996987b4216efb65444c3c641",
    "kick": "177cfb399466309ba7f4a8a987c3b6f6edde1cbe8b2d476e53dc6061ec5d4bac",
    "punch": "1ab4b654cecdb4ff3b2a4bf4086e50397bef28435bb59ab3aedd6a6bdc926fde",
    "roll": "50d75c2243b2859f8dcae4ad8fa14b59054dd9ee529b4fb52ec14470cd982c55",
    "run": "2cbe488023b243e5769299158ce7c78875ec4b701a2ffe6c0beeaf83d16ca87b",
    "spin": "9614f10b92e7a8b123990ad5bcfafc65aa4d8fa8ac7f10ade3c3591122d34425",
    "spinkick": "60ec9c200d96e0cd71693061f24db0bd8da9eb295daf487f6f60f8dfb324075a",
    "walk": "32d082c3599bc40aac50b1afa196ff1e2cf3842bb40f0541ab088845f6328a41",
}


def mocap_names() -> list[str]:
    """Every `mocap:` clip, whether or not it is on this machine yet."""
    return [MOCAP + skill for skill in sorted(SHA256.keys() | _pybullet_files().keys())]


def mocap_files() -> dict[str, Path]:
    """The clips that need no download, by name."""
    cached = {skill: path for skill in SHA256 if (path := _cached_path(skill)).is_file()}
    return {MOCAP + skill: path for skill, path in (cached | _pybullet_files()).items()}


def mocap_file(name: str) -> Path:
    """PyBullet's copy of the clip if that is installed, or else the downloaded one."""
    skill = name.removeprefix(MOCAP)
    if installed := _pybullet_files().get(skill):
        return installed
    if skill not in SHA256:
        raise InputError(f"{name}: no such clip. {suggest(name, mocap_names())}")
    return _download(skill)


def _pybullet_files() -> dict[str, Path]:
    spec = importlib.util.find_spec("pybullet_data")
    if spec is None or spec.origin is None:
        return {}
    paths = (Path(spec.origin).parent / "data" / "motions").glob(f"{_PREFIX}*.txt")
    return {path.stem.removeprefix(_PREFIX): path for path in paths}


def _cached_path(skill: str) -> Path:
    return cache_folder() / "mocap" / f"{_PREFIX}{skill}.txt"


def _download(skill: str) -> Path:
    """A cached file with the right hash is used as it is, with no connection."""
    import pooch  # these two are slow to import
    import requests

    path = _cached_path(skill)
    address = f"{(os.environ.get('HANDSPRING_MOCAP_URL') or _ADDRESS).rstrip('/')}/{path.name}"
    try:
        return Path(pooch.retrieve(address, SHA256[skill], path.name, path.parent))
    except requests.HTTPError as error:
        reason = f"the server refused ({str(error).partition(' for url')[0]})"
    except requests.RequestException:
        reason = "the server cannot be reached"
    except ValueError:  # pooch raises it for a wrong hash, and for an address that is no URL
        reason = "the address does not give the expected file"
    except OSError as error:
        raise InputError(
            f"{MOCAP}{skill} cannot be saved in {path.parent} ({error.strerror or 'no access'}). "
            "Set HANDSPRING_CACHE to a folder that you can write to."
        ) from None
    raise InputError(
        f"{MOCAP}{skill} is downloaded on first use, but {reason}. Connect to the internet and try "
        f"again, or download {address} on another machine and save it here as {path}"
    )
