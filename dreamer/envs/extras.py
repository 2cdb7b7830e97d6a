"""The suites that are optional packages: recognising their tasks by name, and saying how to install them."""

import importlib
import importlib.util
import re

import gymnasium

from dreamer.common.errors import UserError

CRAFTER_IDS = {"CrafterReward-v1": True, "CrafterNoReward-v1": False}  # Whether it has a reward.
# The modules that register their ids when they are imported, each with its extra and the start of those ids.
SUITES = {
    "minigrid": ("minigrid", r"(?i:minigrid|babyai)-"),
    "gymnasium_robotics": ("robotics", r"(Point|Ant)Maze_|Fetch[A-Z]|Hand(Reach|Manipulate)|AdroitHand|FrankaKitchen"),
    "highway_env": ("highway", r"(highway|merge|roundabout|parking|intersection|racetrack)(-|$)"),
}


def require(module: str, extra: str, needed_by: str) -> None:
    if importlib.util.find_spec(module) is None:
        raise UserError(f"{needed_by} needs {module}. In the project's folder, run: pip install '.[{extra}]'")


def register_suite(task: str) -> str:
    """Register the ids of the suite that `task` belongs to, if it is one of these. Returns the name to look up."""
    if task.lower() in ("crafter", "crafter:env", "crafter_reward"):
        task = "CrafterReward-v1"
    for module, (extra, start) in SUITES.items():
        if re.match(f"({module}:)?({start})", task) and task not in gymnasium.registry:  # Or the user's own.
            require(module, extra, task)
            importlib.import_module(module)
    if re.match(r"(minatar(\.gym)?:)?minatar/", task, re.IGNORECASE):
        require("minatar", "minatar", task)
        if "MinAtar/Breakout-v1" not in gymnasium.registry:
            importlib.import_module("minatar.gym").register_envs()
    elif re.match(r"(crafter:)?Crafter(No)?Reward", task):
        require("crafter", "crafter", task)
        for name in CRAFTER_IDS.keys() - gymnasium.registry.keys():
            gymnasium.register(name, "dreamer.envs.crafter:Crafter", kwargs={"reward": CRAFTER_IDS[name]})
    return task


def prepare_simulator(task: str, entry_point: str) -> None:
    """Gymnasium registers its MuJoCo and Box2D tasks whether or not their simulators are installed."""
    if entry_point.startswith("gymnasium.envs.box2d"):
        require("Box2D", "box2d", task)
    if entry_point.startswith("gymnasium.envs.mujoco"):
        require("mujoco", "mujoco", task)
        require("imageio", "mujoco", task)
