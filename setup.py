from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    """configs.yaml lies at the top level, where people look for it. A wheel needs it inside the package."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            self.copy_file("configs.yaml", str(Path(self.build_lib, "dreamer", "configs.yaml")))


setup(
    name="dreamer-tf",
    version="0.1.0",
    description="DreamerV2 world models in TensorFlow 2, with behaviour learners that swap by one preset",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["dreamer", "dreamer.*"]),
    package_data={"dreamer": ["py.typed", "analysis/*.csv", "settings/*.yaml", "*/*.pyi"]},
    cmdclass={"build_py": BuildWithConfigs},
    install_requires=[
        "ale-py>=0.12",
        "cloudpickle>=3",
        "dm-control>=1.0.54",
        "filelock>=3.14",
        "gymnasium[classic-control]>=1.4",
        "lazy-loader>=0.4",
        "matplotlib>=3.10",
        "numpy>=2.2",
        "opencv-python-headless>=4.10",
        "orjson>=3.10",
        "pillow>=11",
        "psutil>=6",
        "ruamel.yaml>=0.19",
        "tensorboard>=2.22",
        "tensorflow>=2.22",
        "tensorflow-probability>=0.25",
        "tf-keras>=2.22",  # TensorFlow Probability imports it without declaring it.
        "tqdm>=4.66",
        "zstandard>=0.23",
    ],
    extras_require={
        "dev": [
            "build",
            "hypothesis",
            "import-linter",
            "mypy",
            "pytest",
            "pytest-xdist",
            "ray[default]>=2.61",
            "ruff",
            "scipy",
        ],
        "gpu": ["tensorflow[and-cuda]>=2.22"],
        "ray": ["ray[default]>=2.61"],
    },
    entry_points={
        "console_scripts": [
            f"dreamer-{name} = dreamer.{name}:main" for name in ("train", "evaluate", "ablate", "report")
        ],
    },
)
