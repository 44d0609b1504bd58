"""The players' frames, and their pages in headless Chromium."""

import numpy as np
import pytest

import podsim
from podsim import InputError
from podsim.chip import SystolicArray
from podsim.chip.stepper import Stepper
from podsim.players import play_collective, play_systolic

VALUES = np.outer([1, 10, 100, 1000], [1, 2, 3, 4])
A, B = np.array([[1, 2], [3, 4]]), np.array([[5, 6], [7, 8]])


def ring():
    return play_collective("4", algorithm="ring", values=VALUES)


def array():
    return play_systolic(Stepper(SystolicArray(2, 2, "os"), A, B, "int8"))


def numbers(frame, chips):
    return np.array([float(value or "nan") for value in frame["values"]]).reshape(chips, -1)


def test_a_ring_adds_one_chip_a_step():
    frames = ring().frames
    assert len(frames) == 1 + 2 * 3
    # Each chip's numbers fill a decimal place of their own, so a sum's digits show whose are in it.
    for step in range(4):
        summed = [len(value.replace("0", "")) for value in frames[step]["values"]]
        assert np.reshape(summed, (4, 4)).max(axis=1).tolist() == [step + 1] * 4
    assert (numbers(frames[-1], 4) == VALUES.sum(axis=0)).all()


@pytest.mark.parametrize("algorithm", ["ring", "bidirectional", "snake", "all_axes", "flood"])
def test_every_algorithm_ends_with_the_sum(algorithm):
    first, *_, last = play_collective("2x2", algorithm=algorithm).frames
    assert (numbers(last, 4) == numbers(first, 4).sum(axis=0)).all()
    assert set(last["shades"]) == {"9"}


def test_a_gather_over_one_axis_stays_in_its_groups():
    first, *_, last = play_collective("3x3", "all_gather", over="x", algorithm="ring").frames
    before, after = (numbers(frame, 9).reshape(3, 3, 3) for frame in (first, last))
    assert np.isfinite(before).sum() == 9 and (after == np.nansum(before, axis=0)).all()


@pytest.mark.parametrize("topology", ["3x3-mesh", "v4-4x4x8-twisted", {"shape": "2x2", "slices": 2}], ids=str)
def test_it_uses_the_links_that_a_run_does(topology):
    played = {link for frame in play_collective(topology).frames for link in frame["links"]}
    links = podsim.run({"topology": topology, "program": {"all_reduce": {"size": "64 MiB"}}}).links
    assert played == set(links.index[links["bytes"] > 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: play_collective("16x16x16"), "up to 512"),
        (lambda: play_collective("1"), "moves nothing"),
        (lambda: play_collective("4", "all_to_all"), "unknown collective"),
        (lambda: play_collective("4", algorithm="ring", values=[[1], [2, 3]]), "4 rows of 4"),
        (lambda: play_systolic(Stepper(SystolicArray(128, 128, "ws"), A, B)), "up to 32x32"),
    ],
)
def test_what_cannot_be_played_is_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


@pytest.mark.parametrize("player", [ring, array])
@pytest.mark.parametrize("by", ["button", "key"])
def test_controls(visit, player, by):
    frames, page = player().frames, visit(player().html())
    keys = {"step": "ArrowRight", "back": "ArrowLeft", "start": "Home", "play": "Space"}
    page.focus("#scrub")  # A key must not also move the slider that has the focus.

    def after(*actions, milliseconds=0):
        for action in actions:
            page.click(f"#{action}") if by == "button" else page.keyboard.press(keys[action])
        page.clock.run_for(milliseconds)
        index = int(page.input_value("#scrub"))
        assert page.text_content("#caption") == frames[index]["caption"]
        return index

    assert after("back") == 0
    assert after("step", "step") == 2
    assert after("back") == 1
    assert after("start") == 0
    assert after("play", milliseconds=1500) == 2
    assert after("play", milliseconds=5000) == 2
    assert after("play", milliseconds=9000) == after("step") == len(frames) - 1
    assert after("play", milliseconds=800) == 1
    page.fill("#scrub", "3")
    assert after(milliseconds=5000) == 3
    page.keyboard.press("ArrowLeft")
    assert after() == 2
    page.keyboard.press("End")
    assert after() == len(frames) - 1


def test_the_array_shows_its_numbers(visit):
    page = visit(array().html())
    page.fill("#scrub", "2")
    assert page.locator(".sum").all_text_contents() == [str(1 * 5 + 2 * 7), str(1 * 6), str(3 * 5), ""]
    assert page.locator(".product").all_text_contents() == ["19", "", "", ""]
    page.keyboard.press("End")
    assert page.locator(".product").all_text_contents() == [str(value) for value in (A @ B).flat]


def test_a_player_works_inside_a_notebook_page(visit):
    inside = visit(ring()._repr_html_()).frame_locator("iframe")
    inside.locator("#step").click()
    assert inside.locator(".link[fill='#d55e00']").count() == 4
    inside.locator("#step").press("End")
    assert inside.locator(".value").all_text_contents() == ["1111", "2222", "3333", "4444"] * 4


def test_a_name_stays_text(visit):
    name = "</script><b>=1+1"
    page = visit(play_collective({"shape": "2x2", "chip": {"base": "v5e", "name": name}}).html())
    assert name in page.text_content("h1") and not page.locator("b").count()


def test_space_presses_the_button_that_has_the_focus(visit):
    page = visit(ring().html())
    page.locator("#step").press("Space")
    page.clock.run_for(5000)
    assert page.input_value("#scrub") == "1" and page.text_content("#play") == "Play"


@pytest.mark.parametrize(("width", "height"), [(1366, 768), (390, 640)])
def test_the_picture_fits_and_its_words_can_be_made_large_enough(visit, width, height):
    smallest = """() => Math.min(...[...document.querySelectorAll("text")].filter((text) => text.textContent)
        .map((text) => text.getAttribute("font-size") * text.getScreenCTM().a))"""
    overflow = "() => (main => main.scrollWidth - main.clientWidth)(document.querySelector('main'))"
    large = play_systolic(Stepper(SystolicArray(8, 8, "ws"), np.full((8, 8), 1 / 3), np.eye(8)))
    for player in (play_collective("4x4x4"), large):
        page = visit(player.html())
        page.set_viewport_size({"width": width, "height": height})
        page.reload()
        page.fill("#scrub", "12")
        assert page.evaluate(overflow) == 0
        if page.is_visible("#enlarge"):
            page.click("#enlarge")
        assert page.evaluate(smallest) > 9.9 and page.locator("#scrub").bounding_box()["width"] > 150
        assert page.evaluate("document.documentElement.scrollWidth") == width


def test_a_reduce_scatter_ends_with_one_chips_share_of_the_buffers_dark(visit):
    dark = """() => [...document.querySelectorAll("rect[fill='#0060a0']")]
        .reduce((sum, box) => sum + box.getAttribute("width") * box.getAttribute("height"), 0)"""
    player = play_collective("4x4x4", "reduce_scatter")
    page = visit(player.html())
    assert page.evaluate(dark) == 0
    page.keyboard.press("End")
    assert page.evaluate(dark) == pytest.approx(player.scene["side"] ** 2, rel=0.01)
    assert np.reshape(player.frames[-1]["finished"], (64, -1)).any(axis=1).all()


@pytest.mark.parametrize(("topology", "wraps"), [("8", 2), ("4x4x4", 2 * 16), ("4x4x4-mesh", 0)])
def test_wrap_links_on_z_and_on_a_ring_are_marked(visit, topology, wraps):
    assert visit(play_collective(topology).html()).locator(".wrap").count() == wraps


def test_a_sum_of_zero_stays_on_show():
    player = play_systolic(Stepper(SystolicArray(2, 2, "os"), [[1, -1], [1, 2]], np.ones((2, 2))))
    assert player.frames[-1]["sums"] == ["0", "0", "3", "3"]


@pytest.mark.thorough
def test_a_player_says_when_it_leaves_the_matrices_out():
    tall = play_systolic(Stepper(SystolicArray(2, 2, "os"), np.ones((17, 2)), B))
    assert "only up to 16" in tall.key and "only" not in array().key
