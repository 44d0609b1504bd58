"""The explorer, driven with a mouse, keys and fingers. Places on the map are found from the layout."""

import re
import shutil
from pathlib import Path

import networkx as nx
import numpy as np
import pytest
from helpers import MB, compute, pod, run, send
from playwright.sync_api import expect

import podsim
from podsim.players.explorer import traffic, usage, view
from podsim.plots import style
from podsim.plots.layout import MapLayout

NAME = "</script><b>=1 梯度"
COLOUR_AT = """([x, y]) => {
    const map = document.elementFromPoint(x, y), box = map.getBoundingClientRect();
    return [...map.getContext("2d").getImageData(x - box.left, y - box.top, 1, 1).data];
}"""
DARKEST, IDLE = [round(255 * part) for part in style.HEAT(1.0)], [218, 218, 218, 255]


@pytest.fixture(scope="module")
def result():
    """Fifty rounds of 1 ms: 500 us of work, then 40 MB along y for 403 us, and 9.4 MB back for 97."""
    body = [compute(500, name="work"), send(0, 3, 40 * MB, name="big"), send(3, 0, 9_400_000, name=NAME)]
    return run(pod("4x4", wrap=False), {"repeat": {"times": 50, "program": body}})


@pytest.fixture
def explore(visit):
    def open_view(result):
        page = visit(result.explore().html(), paused=False)
        page.wait_for_selector("aside h2")
        return page

    return open_view


def place(box, result, link, zoom=1):
    """The middle of a link's arrow in a map that fills `box`, zoomed about its centre."""
    layout = MapLayout(result.topology)
    (arrow, *_) = np.flatnonzero(layout.links == result.link_use.find(link))
    corners = layout.arrows(0.08 if layout.grid else 0.03, 0.2, 1.9)[arrow]
    point = 0.65 * corners[[0, 4]].mean(axis=0) + 0.35 * (corners[1] + (corners[4] - corners[0]) / 2)
    size = np.array([box["width"], box["height"]])
    offset = (point - layout.size / 2) * (1, -1) * (size / layout.size).min() * zoom
    return (np.array([box["x"], box["y"]]) + size / 2 + offset).tolist()


def on_map(page, result, link, zoom=1, canvas="#map"):
    return place(page.locator(canvas).bounding_box(), result, link, zoom)


def drawn(page):
    """A click frees the panel by a timer, and the next frame draws it."""
    page.evaluate("() => new Promise((done) => setTimeout(() => requestAnimationFrame(done)))")
    return page


def colour(page, result, link, canvas="#map"):
    return drawn(page).evaluate(COLOUR_AT, on_map(drawn(page), result, link, canvas=canvas))


def rows(page, heading):
    buttons = drawn(page).locator(f"section:has(h2:text('{heading}')) button")
    return [button.locator("span").all_text_contents() for button in buttons.all()]


def test_hovering_gives_figures_and_clicking_gives_pairs_and_routes(explore, result):
    page = explore(result)
    page.mouse.move(*on_map(page, result, (1, 2)))
    assert page.text_content("#tip") == "1 → 2 (+y)\n2 GB in all, 40% of 100 GB/s"
    page.mouse.click(*on_map(page, result, (1, 2)))
    assert rows(page, "Pairs") == [["0 → 3, big", "2 GB, 100%"]]
    assert colour(page, result, (2, 3)) == [0, 114, 178, 255] != colour(page, result, (4, 5))


def test_the_map_zooms_and_pans(explore, result):
    page = explore(result)
    box = page.locator("#map").bounding_box()
    centre = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    page.mouse.move(*centre)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -300)
    page.keyboard.up("Control")
    drawn(page).mouse.down()
    page.mouse.move(*(centre + np.array([90, 30])))
    page.mouse.up()
    page.mouse.move(*np.add(on_map(page, result, (5, 9), zoom=2), (90, 30)))
    assert page.text_content("#tip").startswith("5 → 9 (+x)")
    page.click("#fit")
    assert colour(page, result, (0, 1)) == DARKEST


def test_the_map_and_the_critical_path_follow_time_through_folded_rounds(explore):
    shifts = [("big", 1, 40 * MB), (NAME, -1, 9_800_000)]
    body = [{"permute": {"name": name, "shift": by, "over": "y", "size": size}} for name, by, size in shifts]
    result = run(pod("4x4"), {"repeat": {"times": 50, "program": [compute(500, name="work"), *body]}})
    assert result.history.copied
    page = explore(result)
    for moment, part, forwards, backwards in [
        (605, "30.25 ms. Critical path: work on chip 0, 500 µs; limit: compute", IDLE, IDLE),
        (614, "30.7 ms. Critical path: big on chip 0, 401 µs; limit: link 0 → 1 (+y)", DARKEST, IDLE),
        (619, f"30.95 ms. Critical path: {NAME} on chip 0, 99 µs", IDLE, DARKEST),
    ]:
        page.fill("#scrub", str(moment))
        expect(page.locator("#caption")).to_contain_text(part)
        assert [colour(page, result, link) for link in ((1, 2), (2, 1))] == [forwards, backwards]
    assert not page.locator("b").count()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#caption")).to_contain_text("At 31.25 ms. Critical path: work")
    page.keyboard.press("Escape")
    expect(page.locator("#caption")).to_have_text("The map shows the whole run, 50 ms.")


def test_it_plays_and_the_timeline_can_be_clicked(explore, result):
    page = explore(result)
    box = page.locator("#timeline").bounding_box()
    page.mouse.click(box["x"] + 74 + 0.965 * (box["width"] - 74), box["y"] + 8)
    expect(page.locator("#caption")).to_contain_text("At 48.")
    page.click("#play")
    expect(page.locator("#caption")).to_contain_text("At 50 ms")
    expect(page.locator("#play")).to_have_text("Play")


def test_it_filters_by_operation_and_axis(explore, result):
    page = explore(result)
    page.select_option("#operation", label=NAME)
    # It takes the links for 94 us of the 100 from when chip 0 starts to wait for it.
    assert rows(page, "Busiest") == [[f"{chip} → {chip - 1} (-y)", "94%"] for chip in (1, 2, 3)]
    assert colour(page, result, (0, 1)) == IDLE
    page.select_option("#axis", label="x")
    assert rows(page, "Busiest") == []


def find(page, words):
    page.fill("#find", words)
    page.press("#find", "Enter")
    page.locator("#find").blur()


def test_it_lists_and_draws_the_pairs_of_the_moment(explore):
    """Both cross 2 -> 3. Chip 3 waits from the start for the second, which chip 1 sends only at 0.7 ms."""
    second = [compute(700, chips=[1]), send(1, 3, 30 * MB, name="late")]
    result = run(pod("4x4", wrap=False, latency=0), {"parallel": [send(0, 3, 50 * MB, name="early"), second]})
    page = explore(result)
    find(page, "2 3")
    assert [name for name, _ in rows(page, "Pairs")] == ["0 → 3, early", "1 → 3, late"]
    for moment, pairs in [
        (200, [["0 → 3, early", "50 MB, 100%"]]),
        (600, []),
        (900, [["1 → 3, late", "30 MB, 100%"]]),
    ]:
        page.fill("#scrub", str(moment))
        assert rows(page, "Pairs") == pairs
        assert (colour(page, result, (0, 1)) == [0, 114, 178, 255]) == (moment == 200)


def test_parts_of_a_pod_that_drift_apart_each_keep_their_own_time(explore):
    """Chip 0 slows only the ring along x that it is on. The shifts both cross every +x link."""
    shifts = [{"permute": {"name": f"by {by}", "shift": by, "over": "x", "size": 20 * MB}} for by in (1, 2)]
    slowed = pod("5x2", latency=0, faults=[{"chip": 0, "speed": 0.5}])
    loop = {"repeat": {"times": 200, "program": [compute(400), *shifts]}}
    result = run(slowed, loop)
    assert len(result.history.copied) > 1
    page = explore(result)
    find(page, "1 3")
    for moment in (101, 333, 405, 559, 655, 902):
        page.fill("#scrub", str(moment))
        # The other ring works for 400 us, shifts by 1 for 200, and by 2 for 400, until 200 ms.
        time = moment / 1000 * result.time
        phase = time % 1e-3 * 1e6 if time < 0.2 else 0
        pairs = [] if phase < 400 else ["1 → 3, by 1"] if phase < 600 else ["1 → 5, by 2", "9 → 3, by 2"]
        assert sorted(name for name, _ in rows(page, "Pairs")) == pairs
        assert (colour(page, result, (5, 7)) == IDLE) == (not pairs)


def test_a_chip_lists_its_links_and_a_link_is_found_by_typing(explore, result):
    page = explore(result)
    page.select_option("#colour", "bytes")
    page.fill("#find", "1 -> 2")
    assert rows(page, "Links found")[0] == ["1 → 2 (+y)", "2 GB"]
    find(page, "3")
    assert rows(page, "Links out") == [["3 → 7 (+x)", "0 B"], ["3 → 2 (-y)", "470 MB"]]
    assert rows(page, "Links in") == [["2 → 3 (+y)", "2 GB"], ["7 → 3 (-x)", "0 B"]]


def test_zooming_by_button_keeps_the_chosen_link_in_view(explore, result):
    page = explore(result)
    find(page, "15 14")
    for _ in range(2):
        page.click("#closer")
    box = drawn(page).locator("#map").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    assert page.text_content("#tip").startswith("15 → 14")


def test_a_click_on_the_list_lands_during_play(explore):
    result = run(pod(4), {"repeat": {"times": 999, "program": [send(0, 1), send(1, 2), send(2, 3)]}})
    page = explore(result)
    page.click("#play")
    page.hover("aside button")
    page.mouse.down()
    pressed = drawn(page).text_content("aside button span")
    page.wait_for_timeout(200)
    page.mouse.up()
    expect(page.locator("#about h2")).to_have_text(f"Link {pressed}")


def test_all_of_the_critical_path_can_be_listed_and_stepped_to(explore):
    steps = [compute(1000 + index, name=f"step {index}") for index in range(11)]
    page = explore(run(pod(2), steps[0], compute(0.01, name="blink -> 1 us"), *steps[1:]))
    assert rows(page, "Critical path")[8] == ["Show 4 more", ""]
    page.click("text=Show 4 more")
    assert rows(page, "Critical path")[11][0] == "blink -> 1 us: compute"
    for key in ("ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    box = drawn(page).locator("#timeline").bounding_box()
    page.mouse.move(box["x"] + (74 + box["width"]) / 2 + 10, box["y"] + 8)
    assert page.text_content("#tip").startswith("blink -> 1 us on chip 0, 10 ns")
    assert "compute" in page.text_content("#legend") and "TensorCore" in page.text_content("#legend")


def test_the_keyboard_scrubs_finely(explore, result):
    page = explore(result)
    for key in ("Home", "Shift+ArrowRight", "]", "Shift+ArrowRight"):
        page.keyboard.press(key)
    expect(page.locator("#caption")).to_contain_text("At 75 µs")


def test_the_header_leaves_users_names_alone():
    sentences = run(pod(2), send(0, 1, name="a -> b in 5 us")).explore().sentences
    assert "of its 11 µs, in 'a -> b in 5 us'" in sentences[0] and "0 → 1" in sentences[1]


def test_the_wheel_scrolls_a_notebook_until_the_map_is_clicked(visit, result):
    page = visit(result.explore()._repr_html_() + "<div style='height: 3000px'></div>", paused=False)
    inside = page.frame_locator("iframe")
    inside.locator("aside h2").first.wait_for()
    inside.locator("#map").hover()
    page.mouse.wheel(0, 40)
    page.wait_for_function("scrollY == 40")
    inside.locator("#map").click(position={"x": 5, "y": 200})
    before, top = inside.locator("#map").screenshot(), page.evaluate("scrollY")
    page.mouse.wheel(0, -40)
    page.wait_for_timeout(200)
    assert inside.locator("#map").screenshot() != before and page.evaluate("scrollY") == top
    page.mouse.click(2, 300)  # Beside the frame.
    # The frame has a process of its own, and hears of the click later.
    page.frames[1].evaluate(
        "() => document.hasFocus() && new Promise((done) => addEventListener('blur', () => done()))"
    )
    inside.locator("#map").hover()
    top = page.evaluate("scrollY")
    page.mouse.wheel(0, 40)
    page.wait_for_function(f"scrollY == {top + 40}")


EXCHANGE = {"topology": "8x8", "program": [{"all_to_all": {"size": "64 MiB"}}]}


def test_two_runs_share_a_scale_and_the_middle_of_a_mesh_stands_out(explore):
    both = podsim.diff(EXCHANGE, set={"topology.wrap": False})
    page = explore(both)
    half = [round(255 * part) for part in style.HEAT(16 / 31)]
    assert colour(page, both.a, (3, 4)) == pytest.approx(half, abs=12)
    assert colour(page, both.b, (3, 4), "#map-2") == DARKEST
    # The difference has the layout of the torus. Red is more, and blue is less.
    middle, near, edge = (colour(page, both.a, (chip, chip + 1), "#map-3") for chip in (3, 1, 0))
    assert middle[1] < near[1] < edge[1] and middle[0] > middle[2] and edge[0] < edge[2]
    assert rows(page, "Links that change most")[0] == ["3 → 4 (+y)", "+67.11 MB"]
    assert rows(page, "Links only in a")[0] == ["0 → 7 (-y, wrap)", "67.11 MB"]
    page.click("text=0 → 7")
    expect(page.locator("#about")).to_contain_text("b: no such link")
    page.fill("#scrub", "750")
    expect(page.locator("#timelines p").first).to_have_text("a has ended.")
    assert page.locator(".timeline").count() == 2 and colour(page, both.a, (3, 4)) == IDLE


def test_a_saved_comparison_is_one_page_on_which_any_pair_can_be_chosen(visit, tmp_path, monkeypatch):
    comparison = podsim.compare(EXCHANGE, shapes=["3x3", "4"])
    monkeypatch.setattr(type(comparison), "_figures", lambda self: [])
    comparison.save(tmp_path / "out")
    inside = visit((tmp_path / "out/report.html").read_text(encoding="utf-8"), paused=False).frame_locator(
        "iframe"
    )
    expect(inside.locator(".map")).to_have_count(3)
    inside.locator("#view").select_option(label="4 torus against 3x3 torus")
    expect(inside.locator(".map")).to_have_count(2)
    expect(inside.locator("header")).to_contain_text("topology.shape (3x3 → 4)")


def switched():
    graph = nx.MultiGraph([(rank, "ab"[rank // 3]) for rank in range(6)] + [("a", "b")] * 2)
    nx.set_node_attributes(graph, {"a": True, "b": True}, "switch")
    return graph


@pytest.mark.parametrize(
    "topology",
    [switched(), "2x2x2x2x2x2", "7", "4x4x8-twisted", {"shape": "2x2", "slices": 2}],
    ids=["switches", "six axes", "ring", "twisted", "slices"],
)
def test_on_any_network_it_lists_the_pairs_that_the_result_does(explore, topology):
    chips = podsim.make_topology(topology).chips
    matrix = np.random.default_rng(0).permutation(chips * chips).reshape(chips, chips) * 24
    result = run(topology, {"all_to_all": {"matrix": matrix}})
    page = explore(result)
    page.click("aside button")
    expected = result.pairs(result.link_use.busiest)[:6]
    assert [name for name, _ in rows(page, "Pairs")] == [
        f"{pair.source} → {pair.target}, all_to_all" for pair in expected.itertuples()
    ]
    label = result.link_use.label(result.link_use.busiest).replace("->", "→")
    assert page.text_content("#about h2") == f"Link {label}"


def test_a_large_pod_keeps_its_heaviest_pair_and_says_what_it_left_out(explore, monkeypatch):
    monkeypatch.setattr(traffic, "MOST_HOPS", 5000)
    monkeypatch.setattr(usage, "MOST_BYTES", 20_000)
    matrix = np.random.default_rng(0).integers(1, 1000, (512, 512))
    matrix[7, 8] = 10 * MB
    result = run("8x8x8", {"all_to_all": {"matrix": matrix}})
    assert len(result.explore().html()) < 300_000
    page = explore(result)
    page.click("aside button")
    assert rows(page, "Pairs")[0][0] == "7 → 8, all_to_all"
    assert re.search(r"kB more is from other pairs\. result\.pairs\(link=\d+\)", page.text_content("aside"))


def test_an_idle_run_and_one_of_version_1_open(explore):
    page = explore(run("1", compute(0)))
    for key in ("ArrowRight", "End", " "):
        page.keyboard.press(key)
    assert rows(page, "Busiest") == []
    page = explore(podsim.load(Path(__file__).parent.parent / "export/version-1.zip"))
    page.click("aside button")
    assert rows(page, "Operations") == [["gradients", "6 MB, 100%"]]


def test_with_packets_it_gives_stalls_and_says_why_there_are_no_pairs(explore):
    step = {"traffic": {"pattern": "neighbor", "load": 0.9, "size": "4 KiB", "duration": "20 us"}}
    model = {"packet": {"buffer": "16 KiB"}}
    page = explore(result := podsim.run({"topology": "4", "link_model": model, "program": [step]}))
    page.select_option("#colour", "stalled")
    stalled = result.links["stalled_s"]
    (name, share), *_ = rows(page, "Most stalled")
    assert float(share[:-1]) == pytest.approx(100 * stalled.max() / result.time, rel=0.01)
    assert stalled[result.link_use.find(name)] == stalled.max()
    page.click("aside button")
    expect(page.locator("#about")).to_contain_text("stalled by full buffers for")
    expect(page.locator("aside")).to_contain_text("not by pair")


def test_each_operation_adds_little_to_the_file():
    def size(count):
        steps = [compute(1 + layer, name=f"model/layer_{layer}/mlp/dot_general") for layer in range(count)]
        return len(run(pod(2), *steps).explore().html())

    assert (size(1100) - size(100)) / 1000 < 100


def test_a_pod_past_the_limit_is_saved_without_it(result, tmp_path, monkeypatch):
    monkeypatch.setattr(view, "MAX_LINKS", 47)
    monkeypatch.setattr(podsim.Result, "_figures", lambda self: [])
    with pytest.raises(podsim.InputError, match="48 links are too many"):
        result.explore()
    result.save(tmp_path)
    assert (tmp_path / "report.html").exists() and not (tmp_path / "explore.html").exists()


def test_it_works_inside_a_notebook_page(visit, result):
    inside = visit(result.explore()._repr_html_(), paused=False).frame_locator("iframe")
    inside.locator("aside button").first.click()
    expect(inside.locator("#about")).to_contain_text("Link 0 → 1 (+y)")


def test_on_a_phone_it_fits_and_two_fingers_zoom(browser, result):
    page = browser.new_page(viewport={"width": 360, "height": 640}, has_touch=True, offline=True)
    page.set_content(result.explore().html())
    page.wait_for_selector("aside h2")
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    box, touch = page.locator("#map").bounding_box(), page.context.new_cdp_session(page)
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, apart in [("touchStart", 40), ("touchMove", 80), ("touchEnd", 0)]:
        fingers = [{"x": x, "y": y}, {"x": x + apart, "y": y}] if apart else []
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    drawn(page).touchscreen.tap(*on_map(page, result, (5, 6), zoom=2))
    expect(page.locator("#about")).to_contain_text("Link 5 → 6 (+y)")
    page.close()


def test_it_works_in_firefox(result, tmp_path):
    if not (firefox := shutil.which("firefox") or shutil.which("firefox-esr")):
        pytest.skip("Firefox is not on PATH")
    marionette = pytest.importorskip("marionette_driver.marionette")
    result.explore().save(tmp_path / "view.html")
    offline = {"network.dns.disabled": True, "network.captive-portal-service.enabled": False}
    driver = marionette.Marionette(
        app="fxdesktop", bin=firefox, port=0, headless=True, prefs=offline, gecko_log=str(tmp_path)
    )
    try:
        driver.start_session()
        driver.timeout.implicit = 20
        driver.navigate((tmp_path / "view.html").as_uri())
        driver.find_element("css selector", "aside h2")
        x, y = map(round, place(driver.find_element("id", "map").rect, result, (1, 2)))
        assert driver.execute_script(f"return ({COLOUR_AT})(arguments)", [x, y]) == DARKEST
        driver.actions.sequence("pointer", "mouse").pointer_move(x, y).click().perform()
        assert "Link 1 → 2 (+y)" in driver.find_element("id", "about").text
        assert "0 → 3, big" in driver.find_element("id", "panel").text
        driver.find_element("id", "step").click()
        driver.find_element("xpath", "//p[contains(., 'At 250 µs. Critical path: work')]")
    finally:
        driver.cleanup()


def test_a_timed_fault_has_a_lane_and_a_mark_while_it_lasts(visit):
    faults = [{"link": [0, 1], "at": "0.5 ms", "until": "2 ms"}]
    step = {"send": {"from": 0, "to": 1, "size": "100 MB"}}
    result = podsim.run({"topology": {"shape": 2, "faults": faults}, "program": [step]})
    page = visit(result.explore().html(), paused=False)
    page.wait_for_selector("#timelines canvas")
    box = page.locator("#timelines canvas").bounding_box()
    page.mouse.move(box["x"] + box["width"] / 2, box["y"] + 76)
    assert "cable 0-1 dead" in page.inner_text("#tip")

    def pink_pixels(place):
        page.locator("#scrub").fill(str(place))
        page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        return page.locator("#maps canvas").evaluate("""(canvas) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return new Uint32Array(data.buffer).filter((pixel) => pixel === 0xffa654e7).length;
        }""")

    assert pink_pixels(500) > 0 == pink_pixels(100) == pink_pixels(900)
