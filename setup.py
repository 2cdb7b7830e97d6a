from pathlib import Path

from setuptools import find_packages, setup
from setuptools.command.build_py import build_py


class BuildWithConfigs(build_py):
    """configs.yaml lies at the top level, where people look for it. A wheel needs it inside the package."""

    def run(self) -> None:
        super().run()
        if not self.editable_mode:
            self.copy_file("configs.yaml", str(Path(self.build_lib, "dreamer", "configs.yaml")))


# dm-control requires labmaze, which has no wheel from Python 3.13 on, and which its control suite never imports.
# There we install its other requirements, so that `pip install --no-deps dm-control` completes it.
DM_CONTROL = [
    'dm-control>=1.0.54; python_version < "3.13"',
    *(f'{name}; python_version >= "3.13"' for name in ("dm-env", "glfw", "lxml", "mujoco>=4.2", "pyopengl", "scipy")),
]
ENVIRONMENTS = {
    "box2d": ["gymnasium[box2d]>=1.4"],
    "crafter": ["crafter>=1.8"],
    "highway": ["highway-env>=1.12"],
    "minari": ["minari[create,hdf5]>=0.6"],
    "minatar": ["MinAtar>=1.0.15"],
    "minigrid": ["minigrid>=3"],
    "mujoco": ["gymnasium[mujoco]>=1.4"],
    "robotics": ["gymnasium-robotics>=1.4"],
    "old-gym": ["shimmy>=2", "gym>=0.26"],  # Shimmy's own extra for gym would hold numpy below 2.
}
TRACKERS = {"mlflow": ["mlflow>=3"], "wandb": ["wandb>=0.27"]}
TRACKERS_WITHOUT_PAGES = ["mlflow-skinny>=3", "alembic", "sqlalchemy", *TRACKERS["wandb"]]  # All that the tests need.
EXPORTS = {"litert": ["ai-edge-litert>=2.4"], "onnx": ["onnxruntime>=1.32", "tf2onnx>=1.17"]}
RAY = "ray[default]>=2.61"
TOOLS = ["build", "hypothesis", "import-linter", "jax", "mypy", "pytest", "pytest-xdist", "ruff", "scipy", "selenium"]

setup(
    name="dreamer-tf",
    version="0.1.0",
    description="DreamerV2 world models in TensorFlow 2, with behaviour learners that swap by one preset",
    long_description=Path("README.md").read_text(encoding="utf-8"),
    long_description_content_type="text/markdown",
    license="MIT",
    python_requires=">=3.11",
    packages=find_packages(include=["dreamer", "dreamer.*"]),
    package_data={
        "dreamer": ["py.typed", "analysis/*.csv", "*.pyi", "*/*.pyi"],
        "dreamer.play": ["static/*", "boxing/*.*", "boxing/checkpoints/*.npz"],
    },
    cmdclass={"build_py": BuildWithConfigs},
    install_requires=[
        "ale-py>=0.12",
        "charset-normalizer>=3.4",
        "cloudpickle>=3",
        *DM_CONTROL,
        "filelock>=3.14",
        "flask>=3.1",
        "gymnasium[classic-control]>=1.4",
        "lazy-loader>=0.4",
        "matplotlib>=3.10",
        "numpy>=2.2",
        "opencv-python-headless>=4.10",
        "orjson>=3.10",
        "pandas>=3",
        "pillow>=11",
        "psutil>=6",
        "pyarrow>=20",
        "ruamel.yaml>=0.19.1",
        "tensorboard>=2.22",
        "tensorflow>=2.22",
        "tensorflow-probability>=0.25",
        "tf-keras>=2.22",  # TensorFlow Probability imports it without declaring it.
        "tqdm>=4.66",
        "zstandard>=0.23",
    ],
    extras_require={
        **ENVIRONMENTS,
        **EXPORTS,
        **TRACKERS,
        "dev": [
            *TOOLS,
            RAY,
            *TRACKERS_WITHOUT_PAGES,
            *(package for group in (ENVIRONMENTS | EXPORTS).values() for package in group),
        ],
        "gpu": ["tensorflow[and-cuda]>=2.22"],
        "ray": [RAY],
    },
    entry_points={
        "console_scripts": [
            *(f"dreamer-{name} = dreamer.cli.{name}:main" for name in ("train", "evaluate", "ablate", "report")),
            "dreamer-validate = dreamer.cli.validate:main",
            "dreamer-play = dreamer.play.__main__:main",
        ],
    },
)
