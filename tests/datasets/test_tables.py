"""Tables as people save them give the clean result, or a message with the row and the column."""

import numpy as np
import pandas as pd
import pytest
from gymnasium import spaces

from dreamer import Dataset, UserError
from dreamer.data import table, table_files

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
COLUMNS = {"observations": ["level", "room °C"], "actions": "valve", "rewards": "gain", "time": "when"}


def frame(rows=30, start="2024-01-02", step="1h", zone=None):
    count = np.arange(rows)
    values = {"level": count + 0.25, "room °C": 20 - count / 8, "valve": count % 5 / 4, "gain": -count / 2}
    return pd.DataFrame({"when": pd.date_range(start, periods=rows, freq=step, tz=zone), **values})


def rows_of(dataset):
    return np.concatenate(list(dataset.blocks())).tobytes()


def saved(tmp_path, text, encoding="utf-8", **columns):
    (tmp_path / "logs.csv").write_bytes(text.encode(encoding))
    return Dataset.open(tmp_path / "logs.csv", **COLUMNS | columns)


def csv(data=None, **options):
    return (frame() if data is None else data).to_csv(index=False, **options)


def test_a_rows_action_and_reward_lead_to_the_next_row():
    dataset = Dataset.from_frame(frame(6), "level", "valve", "gain", known_ahead="room °C")
    (rows,) = dataset.episodes()
    assert rows["state"].tolist() == [[row + 0.25, 20 - row / 8] for row in range(6)]
    assert rows["action"][:, 0].tolist() == [0, -1, -0.5, 0, 0.5, 1] and rows["reward"].tolist() == [
        0,
        0,
        -0.5,
        -1,
        -1.5,
        -2,
    ]
    assert dataset.spaces.signal_names() == {"state": ["level", "room °C"]}
    assert dataset.spaces.known_ahead()["state"].tolist() == [False, True]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (csv(), "utf-8-sig"),
        (csv(sep="\t", lineterminator="\r\n"), "utf-16"),
        (csv(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M"), "cp1252"),
        (csv(decimal=",", date_format="%d/%m/%Y %H:%M"), "utf-8"),
        (csv(date_format="%m/%d/%Y %I:%M %p"), "utf-8"),
        (csv().replace(",", " , ").replace("level", "LEVEL"), "utf-8"),
        ("Tank 4, export\n\n" + csv().replace("\n", ",\n\n") + ",,,\n", "utf-8"),
        (csv(frame().sample(frac=1, random_state=0)), "utf-8"),
        (csv(pd.concat([frame(), frame()[10:20]])), "utf-8"),
    ],
    ids=["BOM", "UTF-16", "German", "quoted commas", "American", "spaces", "title and blanks", "shuffled", "overlap"],
)
def test_a_file_as_people_save_it_gives_the_clean_result(tmp_path, text, encoding):
    assert rows_of(saved(tmp_path, text, encoding)) == rows_of(Dataset.from_frame(frame(), **COLUMNS))


@pytest.mark.parametrize(("spelled", "others"), [("1,234.5", "."), ("1.234,5", ","), ("1 234,5", ",")])
def test_thousands_are_read_where_there_is_no_doubt(tmp_path, spelled, others):
    text = csv(sep=";", decimal=others).replace(f"0{others}25", spelled, 1)
    assert next(saved(tmp_path, text).episodes())["state"][:2, 0].tolist() == [1234.5, 1.25]


def test_the_mark_before_numpys_header_is_no_column(tmp_path):
    np.savetxt(tmp_path / "logs.txt", [[1, 0.5, 7], [2, 0.25, 8]], header="level valve gain")
    dataset = Dataset.open(tmp_path / "logs.txt", observations="level", actions="valve")
    assert next(dataset.episodes())["state"].tolist() == [[1], [2]]


def test_the_result_depends_neither_on_the_format_nor_on_the_chunks(tmp_path, monkeypatch):
    data = frame().assign(mode=["eco"] * 20 + ["boost"] * 10, run=np.arange(30) // 9)
    columns = COLUMNS | {"observations": ["level", "mode"], "episode": "run"}
    whole = Dataset.from_frame(data, **columns)
    for module in (table, table_files):
        monkeypatch.setattr(module, "CHUNK_CELLS", 28)
    data.set_index("when").to_parquet(tmp_path / "logs.parquet")
    chunked = Dataset.from_frame(data.set_index("when")[::-1], **columns | {"time": None})
    for other in (chunked, saved(tmp_path, csv(data), **columns), Dataset.open(tmp_path / "logs.parquet", **columns)):
        assert rows_of(other) == rows_of(whole) and [len(rows) for rows in other.episodes()] == [9, 9, 9, 3]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("3.25", "error", "row 5, column level: 'error' is not a plain number"),
        ("3.25", "3.25 m", "row 5, column level: '3.25 m' is not a plain number"),
        ("3.25", '"3,250"', "row 5, column level: '3,250' is not a plain number"),
        ("0.75", "-9999", "row 5, column valve: -9999 is so far from the other actions"),
        ("3.25", "inf", "row 5, column level: 'inf' is beyond the limit"),
        ("3.25", "3,25", "row 5: there are more cells than the header's 5"),
        ("02 03:00:00", "02 02:00:00", "row 5, column when: row 4 has the same time, and another level"),
        ("2024-01-02 03:00:00", "noon", "row 5, column when: 'noon' is not a time"),
        ("2024-01-02 03:00:00", "", "row 5, column when: the time is missing"),
        ("valve", "Valves", "has no column valve. Did you mean Valves"),
        ("gain", "level", "exactly one column that is called level"),
    ],
)
def test_what_cannot_be_read_is_named(tmp_path, old, new, message):
    with pytest.raises(UserError, match=message):
        saved(tmp_path, csv(frame(200)).replace(old, new, 1))


def test_missing_readings_and_rewards_are_masked_and_a_missing_action_ends_an_episode(tmp_path):
    data = frame().astype(object)
    data.loc[3, "level"], data.loc[4, "level"], data.loc[5, "gain"], data.loc[[9, 29], "valve"] = (
        "n/a",
        " NULL ",
        "",
        "-",
    )
    with pytest.warns(UserWarning, match="row 11, column valve: the action is missing, as in 1 rows"):
        dataset = saved(tmp_path, csv(data))
    first, second = dataset.episodes()
    assert np.argwhere(np.isnan(first["state"])).tolist() == [[3, 0], [4, 0]] and dataset.spaces.shapes["state"].gaps
    assert np.flatnonzero(np.isnan(first["reward"])).tolist() == [6] and (len(first), len(second)) == (10, 20)


def test_a_gap_ends_an_episode_and_uneven_steps_are_named():
    assert Dataset.from_frame(frame().drop([10, 20, 21, 23]), **COLUMNS).lengths.tolist() == [9, 8, 5]
    late = frame()
    late.loc[7, "when"] += pd.Timedelta("20min")
    with pytest.warns(UserWarning, match="row 7, column when: the time step is uneven, 4800 where it is usually 3600"):
        assert len(Dataset.from_frame(late, **COLUMNS)) == 1
    with pytest.raises(UserError, match="Resample"):
        Dataset.from_frame(frame().assign(when=np.arange(30) ** 2), **COLUMNS)


@pytest.mark.parametrize("step", ["1h", "15min"])
@pytest.mark.parametrize(
    ("zone", "day"),
    [("Europe/Berlin", "03-31"), ("Europe/Berlin", "10-27"), ("America/Denver", "03-10"), ("America/Denver", "11-03")],
)
def test_daylight_saving_splits_nothing(tmp_path, zone, day, step):
    aware = frame(30, f"2024-{day}", step, zone)
    local = aware.assign(when=aware["when"].dt.tz_localize(None))
    datasets = [
        Dataset.from_frame(each, **COLUMNS) for each in (aware, local, local.sort_values("when", kind="stable"))
    ]
    datasets += [saved(tmp_path, csv(aware)), saved(tmp_path, csv(local[::-1]), timezone=zone)]
    assert {rows_of(dataset) for dataset in datasets} == {rows_of(Dataset.from_frame(frame(), **COLUMNS))}


def test_an_hour_that_is_really_missing_is_a_gap():
    night = frame(30, "2024-03-31")
    assert len(Dataset.from_frame(night.drop(5), **COLUMNS)) == 2
    assert len(Dataset.from_frame(night.drop(2), **COLUMNS, timezone="UTC")) == 2


def test_episodes_go_by_their_column():
    data = frame().assign(run=np.arange(30) % 2, when=np.arange(30) // 2)
    first, _ = Dataset.from_frame(data, **COLUMNS, episode="run").episodes()
    assert first["state"][:3, 0].tolist() == [0.25, 2.25, 4.25]
    with pytest.raises(UserError, match="row 2, column run: an earlier episode comes back"):
        Dataset.from_frame(data, "level", "valve", episode="run")


@pytest.mark.parametrize(
    ("values", "space"),
    [
        ([1, 2, 3], spaces.Discrete(3, start=1)),
        ([True, False, True], spaces.Discrete(2)),
        (["on", "off", "None"], spaces.Discrete(3)),
        ([0, 50, 100], spaces.Box(0, 100, (1,))),
        ([7, 7, 7], spaces.Box(7, 7, (1,))),
    ],
)
def test_the_kind_of_an_action_follows_from_its_values(tmp_path, values, space):
    dataset = saved(tmp_path, csv(frame().assign(valve=values * 10)))
    codec, (rows,) = dataset.spaces.action, dataset.episodes()
    assert dataset.action_space == space and np.array_equal(rows["action"][1:4], codec.encode(values, 1))


def test_text_is_read_by_its_labels_also_for_an_agent_that_knows_more_of_them():
    columns = {"observations": ["level", "state"], "actions": ["valve", "fan"]}
    data = frame().assign(state=["b", "a", None] * 10, fan=["low", "high", "off"] * 10)
    known = Dataset.from_frame(data, **columns).spaces
    (rows,) = Dataset.from_frame(data[:3].assign(state="b", fan=["off", "low", "off"]), **columns).episodes(known)
    assert rows["state"].tolist() == [[0, 1]] * 3 and rows["action"][1:, :3].argmax(1).tolist() == [2, 1]
    assert known.observation.encode({"state_values": [1], "state": None})["state"].tolist() == [0, 0]
    with pytest.raises(UserError, match="state is 'c', which the agent has not seen"):
        list(Dataset.from_frame(data.assign(state="c"), **columns).episodes(known))


def test_other_columns_steps_or_bounds_than_an_agents_are_refused():
    known = Dataset.from_frame(frame(), **COLUMNS).spaces
    with pytest.raises(UserError, match="have the columns room °C, level, and the agent level, room °C"):
        Dataset.from_frame(frame(), ["room °C", "level"], "valve").episodes(known)
    with pytest.raises(UserError, match="time step of 900, and the agent of 3600"):
        Dataset.from_frame(frame(step="15min"), **COLUMNS).episodes(known)
    with pytest.raises(UserError, match=r"row 3, column valve: 0\.75 is outside Box"):
        Dataset.from_frame(frame(), **COLUMNS, action_space=spaces.Box(0, 0.5, (1,)))
