"""The page in Chromium, on a stub trainer. Set SITECASCADE_SCREENSHOTS to a directory to keep screenshots."""

import os
import shutil

import pytest

from sitecascade.core.errors import InputError
from sitecascade.io.datasets import load_dataset
from sitecascade.labelling.workers import Tasks
from sitecascade.safety.ground import load_calibration
from sitecascade.safety.layout import load_layout

playwright = pytest.importorskip("playwright.sync_api")
expect = playwright.expect
pytestmark = pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not on the PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=20_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def page(browser, served, request):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    errors = []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(served[0].url + "#10")
    expect(page.locator("body")).to_have_attribute("data-frame", "10")
    yield page
    if directory := os.environ.get("SITECASCADE_SCREENSHOTS"):
        page.screenshot(path=f"{directory}/{request.node.name}.png")
    page.close()
    assert not errors


def convert_to_screen(page, x, y):
    canvas = page.locator("#canvas")
    origin = canvas.bounding_box()
    scale, left, top = (float(canvas.get_attribute(f"data-{name}")) for name in ("scale", "offset-x", "offset-y"))
    return origin["x"] + left + x * scale, origin["y"] + top + y * scale


def drag_mouse(page, start, end):
    page.mouse.move(*convert_to_screen(page, *start))
    page.mouse.down()
    page.mouse.move(*convert_to_screen(page, *end))
    page.mouse.up()


def wait_until_saved(page):
    expect(page.locator("#save-status")).to_have_text("All changes saved")


def test_boxes_are_edited_saved_and_trained_on(page, trained_sets, tmp_path):
    drag_mouse(page, (50, 50), (70, 80))
    drag_mouse(page, (60, 65), (70, 65))
    page.keyboard.press("z")
    drag_mouse(page, (80, 80), (85, 90))
    page.keyboard.press("Delete")
    page.keyboard.press("Control+z")
    wait_until_saved(page)
    page.reload()
    expect(page.locator("#frame-status")).to_have_text("Draft")
    assert not trained_sets
    page.keyboard.press("Enter")
    expect(page.locator("#frame-status")).to_have_text("Pre-labelled")
    expect(page.locator("#command")).to_contain_text("sitecascade track")
    assert load_dataset(tmp_path / "labels")[0].labels.xyxy[0] == pytest.approx([60, 50, 85, 90], abs=0.5)
    page.mouse.click(*convert_to_screen(page, 135, 100))  # accepts a hint
    page.keyboard.press("Enter")
    expect(page.locator("#frame-totals")).to_have_text("2 done, 3 boxes")
    expect(page.locator("#chart title").last).to_contain_text("1 correction, 2 boxes")
    expect(page.locator("#forgotten")).to_be_visible()
    page.keyboard.down("q")
    expect(page.locator("#stage-badge")).to_contain_text("Showing frame")


def test_edits_from_two_tabs_merge(browser, page, served, tmp_path):
    with browser.new_context(viewport=page.viewport_size) as context:
        second_page = context.new_page()
        second_page.goto(served[0].url + "#10")
        expect(second_page.locator("body")).to_have_attribute("data-frame", "10")
        second_page.route("**/api/state*", lambda route: None)  # it edits without having seen the first tab's box
        drag_mouse(page, (50, 50), (70, 80))
        wait_until_saved(page)
        drag_mouse(second_page, (100, 50), (120, 80))
        for tab in (second_page, page):
            expect(tab.locator("#frame-advice")).to_contain_text("2 boxes")
    page.keyboard.press("Enter")
    expect(page.locator("#frame-totals")).to_have_text("1 done, 2 boxes")
    assert load_dataset(tmp_path / "labels")[0].labels.xyxy[:, 0] == pytest.approx([50, 100], abs=0.5)


def test_a_training_error_is_shown_and_the_labels_are_kept(page, monkeypatch, tmp_path):
    def train_model(tasks, data):
        raise InputError("no usable box to train on")

    monkeypatch.setattr(Tasks, "train_model", train_model)
    drag_mouse(page, (50, 50), (70, 80))
    page.keyboard.press("Enter")
    expect(page.locator("#model-advice")).to_have_text("Training failed: no usable box to train on")
    assert len(load_dataset(tmp_path / "labels")) == 1


def test_names_stay_text_and_a_lost_connection_is_shown(page, served):
    page.fill("#class-name", "<b>truck</b>")
    page.keyboard.press("Enter")
    expect(page.locator("#classes")).to_contain_text("<b>truck</b>")
    served[0].stop()
    expect(page.locator("#offline")).to_be_visible()


def test_shapes_are_written_for_track(page, tmp_path):
    page.click("#tab-shapes")
    expect(page.locator("#tools")).to_be_visible()
    outlines = [
        ("1", [(10, 50), (50, 50), (50, 80), (10, 50)]),
        ("2", [(60, 30), (100, 40)]),
        ("3", [(110, 30), (140, 30), (140, 50), (110, 30)]),
        ("1", [(70, 60), (100, 80), (100, 60), (70, 80), (70, 60)]),
        ("4", [(20, 90), (140, 90), (140, 110), (20, 110)]),
    ]
    for key, points in outlines:
        page.keyboard.press(key)
        for point in points:
            page.mouse.click(*convert_to_screen(page, *point))
    for index, metres in enumerate([0, 0, 12, 0, 12, 2, 0, 2]):
        page.locator("#shapes input[type=number]").nth(index).fill(str(metres))
        page.keyboard.press("Enter")
    expect(page.locator("#calibration-status")).to_contain_text("Calibrated from 4")
    expect(page.locator("#shapes")).to_contain_text("crosses itself")
    layout = load_layout(tmp_path / "labels/zones.json")
    assert (len(layout.zones), len(layout.lines), len(layout.exclusions)) == (1, 1, 1)
    assert layout.reference_image.is_file()
    ground = load_calibration(tmp_path / "labels/calibration.json")
    assert ground.to_metres([[80, 100]])[0] == pytest.approx([6, 1], abs=0.1)
