"""Where results go when the user names no folder."""

from pathlib import Path


def is_in_ray_job(path: Path) -> bool:
    """Whether `path` lies in Ray's copy of a job's working folder, which Ray deletes when it needs the space."""
    return "working_dir_files" in path.resolve().parts


def default_folder(*names: str) -> Path:
    return Path.home().joinpath(*names) if is_in_ray_job(Path.cwd()) else Path(*names)
