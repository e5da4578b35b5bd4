import json
import re

import numpy as np
import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.images import write_image
from sitecascade.safety.layout import SiteLayout, load_layout, load_zones
from sitecascade.safety.monitor import SafetyMonitor
from sitecascade.safety.zones import Line, Zone

SQUARE = [[10, 10], [90, 10], [90, 90], [10, 90]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_file_as_editors_and_drawing_tools_save_it(tmp_path, encoding):
    zone = {"name": " Gräben <1> ", "colour": "red", "polygon": [SQUARE[0], *SQUARE, SQUARE[0]]}
    text = json.dumps({"zones": [zone]}, indent=1, ensure_ascii=False)
    (tmp_path / "z.json").write_text(f"\n{text}\n\n", encoding, newline="\r\n")
    [loaded] = load_zones(tmp_path / "z.json")
    assert (loaded.name, loaded.polygon.tolist()) == ("Gräben <1>", SQUARE)


@pytest.mark.parametrize(
    ("polygon", "message"),
    [
        ([[0, 0], [90, 90], [90, 0], [0, 90]], "crosses itself: the edges from vertices 1 and 3"),
        ([[0, 0], [90, 0], [90, 90], [45, 0], [0, 90]], "crosses itself"),
        ([[0, 0], [20, 20], [50, 50]], "no area"),
        ([[0, 0], [20, 20], [0, 0]], "distinct vertices"),
        ([[0.1, 0.1], [0.9, 0.1], [0.5, 0.8]], "in pixels"),
        ([[0, 0], [9, 0], [9]], "pairs"),
        ([0, 0, 9, 0, 9, 9], "pairs"),
        ([[0, 0], [9, 0], [9, None]], "pairs"),
        ([[0, 0], [9, 0], [9, 10**400]], "pairs"),
        ({"x": 1}, "pairs"),
        ([[i, i * i] for i in range(1001)], "1000"),
    ],
)
def test_a_bad_polygon_is_named_with_its_file(tmp_path, polygon, message):
    (tmp_path / "z.json").write_text(json.dumps({"zones": [{"name": "pit", "polygon": polygon}]}))
    with pytest.raises(InputError, match=rf"z\.json: zone 'pit': .*{message}"):
        load_zones(tmp_path / "z.json")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "line 1"),
        ("[]", "expected"),
        ('{"zones": []}', "expected"),
        ('{"zones": [3]}', 'no "name"'),
        ('{"zones": [{"name": "pit"}]}', 'no "polygon"'),
        ('{"zones": [{"name": 4, "polygon": []}]}', "text"),
        ('{"zones": [{"name": "\\ud800", "polygon": []}]}', "plain text"),
        pytest.param("[" * 100_000, "deep", id="nested"),
    ],
)
def test_a_bad_file_is_named(tmp_path, text, message):
    (tmp_path / "z.json").write_text(text)
    with pytest.raises(InputError, match=rf"z\.json.*{message}"):
        load_zones(tmp_path / "z.json")


def test_concave_polygons_and_collinear_vertices_are_accepted():
    comb = [[0, 0], [20, 0], [50, 0], [50, 50], [40, 50], [40, 10], [10, 10], [10, 50], [0, 50]]
    assert len(Zone("comb", comb).polygon) == len(Zone("comb", comb[::-1]).polygon) == 9


def test_a_zone_must_lie_in_the_frame_within_a_tolerance():
    SafetyMonitor([Zone("all", [[-2, -2], [642, 0], [640, 481]])], frame_size=(640, 480))
    for offset, size in [((600, 0), (640, 480)), ((900, 900), (640, 480)), ((-200, 0), None)]:
        with pytest.raises(InputError, match=r"'pit'.* outside the"):
            SafetyMonitor([Zone("pit", np.add(SQUARE, offset))], frame_size=size)


def test_a_layout_round_trips_with_a_relative_reference_image(tmp_path):
    (tmp_path / "site").mkdir()
    write_image(tmp_path / "site/view.png", np.zeros((100, 120, 3), np.uint8))
    zone = Zone("bay", SQUARE, hazard=False, time_limit=30)
    layout = SiteLayout([zone], [Line("gate", SQUARE[:3])], [SQUARE], tmp_path / "site/view.png")
    layout.save(tmp_path / "site/zones.json")
    (tmp_path / "site").rename(tmp_path / "moved")
    loaded = load_layout(tmp_path / "moved/zones.json")
    assert (loaded.zones[0].hazard, loaded.zones[0].time_limit) == (False, 30)
    assert (loaded.lines[0].points.tolist(), loaded.exclusions[0].tolist()) == (SQUARE[:3], SQUARE)
    assert loaded.read_reference_image().shape == (100, 120, 3)


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"lines": [{"name": "gate", "points": [[5, 5], [5, 5]]}]}, "line 'gate': a line needs from 2"),
        ({"lines": [{"name": "gate", "points": SQUARE}] * 2}, "two lines are named 'gate'"),
        ({"exclusions": [{"polygon": SQUARE[:2]}]}, "exclusion 1: a polygon needs"),
        ({"exclusion": [{"polygon": SQUARE}]}, 'expected "exclusions"'),
        ({"zones": [{"name": "pit", "polygon": SQUARE, "timeLimit": 5}]}, 'expected "time_limit"'),
        ({"zones": [{"name": "pit", "polygon": SQUARE, "time_limit": "5 min"}]}, "number of seconds, not '5 min'"),
        ({"zones": [{"name": "pit", "polygon": SQUARE, "hazard": "no"}]}, "true or false, not 'no'"),
        ({"exclusions": [{"polygon": SQUARE}], "reference_image": "gone.png"}, "gone.png does not exist"),
        ({"exclusions": [{"polygon": SQUARE}], "reference_size": [0, 5]}, "[width, height]"),
        ({"shapes": [{"label": "pit", "points": SQUARE[:2], "shape_type": "circle"}]}, "not the type 'circle'"),
    ],
)
def test_an_invalid_layout_is_rejected_with_its_cause(tmp_path, document, message):
    (tmp_path / "z.json").write_text(json.dumps(document))
    with pytest.raises(InputError, match=rf"z\.json: .*{re.escape(message)}"):
        load_layout(tmp_path / "z.json")


CVAT_IMAGES = """<annotations><image name="empty.png" width="9" height="9"/>
<image name="view.png" width="120" height="100"><tag label="day"/>
<polygon label="bay" points="10,10;90,10;90,90;10,90"><attribute name="hazard">false</attribute></polygon>
<box label="bay" xtl="10" ytl="10" xbr="90" ybr="90"/>
<polyline label="gate" points="10.00,10.00;90.00,10.00"/>
<polygon label="Exclusion" points="10,10;90,10;90,90;10,90"/></image></annotations>"""
LABELME = {
    "shapes": [
        {"label": "bay", "points": SQUARE, "shape_type": "polygon", "flags": {"hazard": False}},
        {"label": "bay", "points": SQUARE[::2], "shape_type": "rectangle"},
        {"label": "gate", "points": SQUARE[:2], "shape_type": "line"},
        {"label": "__ignore__", "points": SQUARE},
    ],
    "imagePath": "images\\view.png",
    "imageWidth": 120,
    "imageHeight": 100,
}


@pytest.mark.parametrize(("name", "text"), [("cvat.xml", CVAT_IMAGES), ("labelme.json", json.dumps(LABELME))])
def test_shapes_from_annotation_tools_become_zones_lines_and_exclusions(tmp_path, name, text):
    (tmp_path / "images").mkdir()
    (tmp_path / "images/view.png").touch()
    (tmp_path / name).write_text(text)
    assert load_layout(tmp_path / name).to_dict(tmp_path) == {
        "reference_image": "images/view.png",
        "reference_size": [120, 100],
        "zones": [
            {"name": "bay", "polygon": SQUARE, "hazard": False, "time_limit": None},
            {"name": "bay 2", "polygon": SQUARE, "hazard": True, "time_limit": None},
        ],
        "lines": [{"name": "gate", "points": SQUARE[:2]}],
        "exclusions": [{"polygon": SQUARE}],
    }


def test_a_cvat_track_is_accepted_only_if_it_is_static(tmp_path):
    template = """<annotations><meta><task><original_size><width>120</width><height>100</height></original_size></task>
    </meta><track id="0" label="gate"><polyline frame="0" outside="0" points="10,10;90,10"/>
    <polyline frame="1" outside="0" points="10,10;90,{}"/></track></annotations>"""
    (tmp_path / "z.xml").write_text(template.format(10))
    layout = load_layout(tmp_path / "z.xml")
    assert (layout.lines[0].points.tolist(), layout.reference_size) == (SQUARE[:2], (120, 100))
    (tmp_path / "z.xml").write_text(template.format(50))
    with pytest.raises(InputError, match="same points in every frame"):
        load_layout(tmp_path / "z.xml")
