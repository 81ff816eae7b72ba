"""Berth installed outside the checkout, with nothing but the dependencies that it declares."""

import os
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.support import make_node, make_pod

ROOT = Path(__file__).parents[2]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def lend(requirements, site, extras=()):
    """Link the installed packages that meet the requirements into `site`, which beats downloading them."""
    for requirement in map(Requirement, requirements):
        marker = requirement.marker
        if marker is None or any(marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            package = distribution(requirement.name)
            for top in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
                if not (site / top).exists():
                    (site / top).symlink_to(package.locate_file(top))
            lend(package.requires or (), site, requirement.extras)


def wheel(source):
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source)  # by way of the sdist
    (built,) = source.glob("dist/*.whl")
    return built


def git_url(source):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    run("git", "init", cwd=source)
    run("git", "add", ".", cwd=source)
    run("git", *identity, "commit", "-m", "Berth", cwd=source)
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [wheel, git_url])
def test_an_installed_berth_schedules_a_pod(cluster, tmp_path, package):
    source, home = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "scheduler", source / "scheduler", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, source)
    venv.create(home, symlinks=True)
    (site,) = home.glob("lib/python*/site-packages")
    lend(PROJECT["project"]["dependencies"] + PROJECT["build-system"]["requires"], site)
    pip = [sys.executable, "-m", "pip", "--python", home / "bin" / "python"]
    run(*pip, "install", "--no-index", "--no-build-isolation", "--no-compile", package(source), cwd=tmp_path)
    shutil.rmtree(source)

    berth = home / "bin" / "berth"
    assert (site / "scheduler" / "sandbox" / "demo.yaml").is_file()
    assert run(berth, "--version", cwd=tmp_path) == f"berth {PROJECT['project']['version']}\n"
    without_extra = subprocess.run(
        [berth, "sandbox"], capture_output=True, text=True, check=False, timeout=60
    )
    assert without_extra.returncode == 1
    assert "[sandbox]" in without_extra.stderr

    cluster.create(make_node("n1"), make_pod("a"))
    env = {"PATH": os.defpath, "KUBECONFIG": str(cluster.plane.kubeconfig)}
    with subprocess.Popen([berth, "run", "--port=0"], cwd=tmp_path, env=env) as process:
        try:
            assert cluster.wait_bound("a") == "n1"
            process.terminate()
            assert process.wait(30) == 0
        finally:
            process.kill()
