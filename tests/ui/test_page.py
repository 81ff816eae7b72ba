"""The page of `berth ui` in a real browser, on the busy sandbox, on an empty cluster and on files."""

import re
import signal
from contextlib import closing

import pytest
import yaml
from selenium.webdriver import Keys
from yarl import URL

from benchmarks.offline import GPU, write_list
from scheduler.sandbox import busy, release
from scheduler.sandbox.control_plane import ControlPlane
from scheduler.sandbox.manifests import load
from scheduler.sandbox.processes import ProcessGroup
from tests.support import make_node, make_pod, schedulers, wait_for
from tests.support.browser import firefox
from tests.support.schedulers import mark_stored
from tests.ui.measure import make_large_cluster
from tests.ui.serving import FIXED_TOKEN, QUOTAS, start_ui, start_ui_with_recorded_browser, write_token_file

pytestmark = pytest.mark.control_plane

HTML = '<img src=x onerror="alert(1)"><b id=injected>bold</b>'
LARGE_MODEL = "inference/large-model"


@pytest.fixture(scope="module")
def shared_browser():
    with firefox() as browser:
        yield browser


@pytest.fixture
def browser(shared_browser):
    """Any test fails if the page logs an error, or asks anything of another origin."""
    shared_browser.resize(1440, 900)
    yield shared_browser
    fetched = "performance.getEntriesByType('resource').map(each => new URL(each.name).origin)"
    assert shared_browser.run(f"return {fetched}.filter(origin => origin !== location.origin)") == []
    assert shared_browser.take_errors() == []
    assert shared_browser.outside_requests == []


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(controller_manager=True, kubelet=True) as plane:
        busy.make_busy(plane.api, release.install(plane, quotas=True))
        yield plane


@pytest.fixture(scope="module")
def url(plane):
    return start_ui(plane.start_process, "--kubeconfig", plane.kubeconfig).url


@pytest.fixture
def start():
    with closing(ProcessGroup()) as group:
        yield lambda *arguments, **options: start_ui(group.start, *arguments, **options)


@pytest.fixture
def create(plane):
    """Makes a pod in the busy cluster, for this test only."""
    names = []

    def make(name, **fields):
        names.append(name)
        load(plane.api, [make_pod(name, **fields)])

    yield make
    plane.kubectl("delete", "pod", *names, "--ignore-not-found", "--force")


def fetch_json(browser, path):
    script = """
        const headers = { Authorization: `Bearer ${localStorage.token}` };
        return fetch(arguments[0], { headers }).then(response => response.json());
    """
    return browser.run(script, path)


def get_url_fragment(browser):
    return browser.run("return decodeURIComponent(location.hash)")


def get_focused_element(browser):
    return browser.run("return document.activeElement.innerText")


def get_shapes(browser, selector):
    """How many boxes the map's paths hold."""
    script = "return [...document.querySelectorAll(arguments[0])].map(path => path.getAttribute('d')).join()"
    return browser.run(script, f"#map path{selector}").count("M")


def get_node_center(browser, node):
    script = """
        const title = [...document.querySelectorAll("#map text")].find(e => e.textContent === arguments[0]);
        const { x, y, width, height } = title.getBoundingClientRect();
        return [x + width / 2, y + height / 2];
    """
    return browser.run(script, node)


def assert_only_text(browser):
    assert browser.run("return document.querySelectorAll('#injected, img:not(.brand img)').length") == 0


def test_the_overview_leads_with_what_is_broken(browser, url):
    browser.open(url)
    browser.wait_text("#headline", "17 pods waiting")
    first = browser.texts(".work")[0]
    assert "speech/tokenize" in first
    assert "No scheduler" in first
    assert "29 of 192" in browser.text(".figures")
    # Nodes by their free GPUs, from one to eight.
    spread = list(map(int, browser.texts(".spread b")))
    assert (sum(free * nodes for free, nodes in enumerate(spread, 1)), spread[-1]) == (29, 0)
    assert "Leading" in browser.text("[data-key=Schedulers]")
    assert browser.text("#connection .badge") == "Live"


def test_the_map_shows_each_gpu_and_a_nodes_pods(browser, url):
    browser.open(f"{url}#map")
    browser.wait_text("#headline", "40 nodes")
    assert browser.texts(".group header a") == ["zone-a", "zone-b", "zone-c"]
    assert [get_shapes(browser, kind) for kind in (".used", ".scattered", ".whole")] == [163, 29, 0]
    browser.click("[data-param=group] option", "rack")
    assert len(browser.texts(".group")) == 9
    browser.point(*get_node_center(browser, "gpu-c2-1"))
    browser.wait_text("#tip", "6 of 8 GPUs free")
    browser.point(*get_node_center(browser, "gpu-c2-1"), click=True)
    assert browser.wait_text("#panel .pod").count("inference/embed") == 2
    browser.click("[data-param=resource] option", "memory")
    assert get_url_fragment(browser) == "#map?group=rack&node=gpu-c2-1&resource=memory"
    assert get_shapes(browser, ".whole") == 39
    browser.click(".group header a", "rack-c2")
    browser.wait_text("#headline", "4 nodes")


def test_a_click_on_waiting_work_explains_it_and_lights_the_nodes(browser, url):
    browser.open(f"{url}#waiting")
    browser.click(".work", LARGE_MODEL)
    browser.wait_text("#panel .reason", "24 nodes")
    answer = fetch_json(browser, "api/pod?namespace=inference&name=large-model")
    assert answer["verdict"] in browser.text(".verdict")
    assert answer["remedies"][0][1:] in browser.text(".remedies")
    assert browser.texts(".remedies > :first-child li") == answer["procedures"][0] != []
    assert (get_shapes(browser, ".lit.reason-0"), get_shapes(browser, ".lit")) == (24, 40)
    browser.click("#panel .reason", "24 nodes")
    wait_for(lambda: get_shapes(browser, ".lit") == 24, "only that reason's nodes")
    browser.point(*get_node_center(browser, "gpu-a1-1"), click=True)
    assert GPU in browser.wait_text("#panel [data-key^='Why not']", LARGE_MODEL)


def test_every_waiting_workload_can_be_opened(browser, url):
    browser.open(f"{url}#waiting")
    browser.wait_text("#headline", "17 pods waiting")
    names = browser.texts(".work .name")
    assert len(names) == 9
    for name in names:
        browser.click(".work", name)
        browser.wait_text("#panel .transcript", name)
        assert browser.texts(".work[aria-current] .name") == [name]


def test_teams_have_bars_and_lead_to_their_waiting_work(browser, url):
    browser.open(f"{url}#teams")
    browser.wait_text("#headline", "4 teams")
    assert "Borrows 21" in browser.text("[data-key=research]")
    assert "At its max" in browser.text("[data-key=vision]")
    script = "return document.querySelector(`[data-key=research] .${arguments[0]}`).offsetWidth"
    assert browser.run(script, "borrowed") / browser.run(script, "own") == pytest.approx(21 / 48, abs=0.02)
    browser.click(".team", "vision")
    wait_for(lambda: browser.texts(".work .name") == ["vision/augment"], "the team's work alone")


def test_a_bound_pod_shows_its_scores(browser, url, plane, create):
    create("scored", cpu=1)
    node = wait_for(lambda: plane.api.get("Pod", "scored")["spec"].get("nodeName"), "the pod to be bound")
    browser.open(f"{url}#map?pod=default/scored")
    recorded = "[data-key='Scores when it was bound']"
    browser.wait_text(f"{recorded} table", "NodeResourcesFit")
    own, *scores, total = browser.texts(f"{recorded} .own-node")
    assert (own, sum(map(int, scores))) == (node, int(total))
    assert len(browser.texts("table.scores")) == 2
    assert get_shapes(browser, ".ring") == 1


def test_updates_come_and_leave_focus_scrolling_and_selection_alone(browser, url, plane, create):
    browser.resize(1440, 500)
    browser.open(f"{url}#waiting")
    browser.wait_text("#headline", "17 pods waiting")
    browser.run("""
        const row = document.querySelector("[data-key='Deployment vision/augment']");
        row.focus();
        getSelection().selectAllChildren(row.querySelector(".name"));
    """)
    look = """return [
        document.activeElement.dataset.key,
        String(getSelection()),
        Math.round(document.activeElement.getBoundingClientRect().top / 4),
    ]"""
    before = browser.run(look)
    assert before[:2] == ["Deployment vision/augment", "vision/augment"]
    assert browser.run("return document.getElementById('view').scrollTop") > 0
    # Nothing serves it, so it goes in near the top.
    create("newcomer", schedulerName="nobody")
    browser.wait_text(".work", "default/newcomer")
    assert browser.run(look) == before

    browser.click(".work", "newcomer")
    browser.wait_text(".verdict")
    plane.api.delete("Pod", "newcomer")
    browser.wait_text("#panel", "This pod does not exist")
    browser.wait_text("#headline", "17 pods waiting")
    assert "newcomer" not in browser.text(".work")


def test_links_can_be_shared_and_history_works(browser, url):
    browser.open(f"{url}#map?group=rack&resource=cpu&node=cpu-16")
    browser.wait_text("#panel", "Cordoned")
    assert browser.run("return [...document.querySelectorAll('select')].map(e => e.value)") == ["rack", "cpu"]
    browser.click("#tabs a", "Teams")
    browser.wait_text("#headline", "4 teams")
    assert browser.text("#panel") == ""
    browser.driver.back()
    browser.wait_text("#panel", "Cordoned")
    browser.driver.forward()
    browser.wait_text("#headline", "4 teams")

    browser.open(f"{url}#map?node=gone&group=gone&resource=gone")
    browser.wait_text("#panel", "This node does not exist")
    assert browser.text("#headline") == "40 nodes"
    browser.open(f"{url}#constructor?pod=%&show=x")
    browser.wait_text("#panel", "This pod does not exist")
    assert browser.text("#tabs [aria-current]") == "Overview"


def test_the_keyboard_searches_and_moves_through_lists(browser, url):
    browser.open(url)
    browser.wait_text("#headline")
    browser.press("/large-m")
    browser.wait_text("#headline", "1 result for “large-m”")
    browser.press(Keys.ENTER)
    browser.wait_text("#panel .transcript", LARGE_MODEL)
    browser.press(Keys.ESCAPE + Keys.ESCAPE)
    assert get_url_fragment(browser) == "#overview"

    browser.press("/rack=rack-c2")
    browser.wait_text("#headline", "4 results for “rack=rack-c2”")
    browser.press(Keys.DOWN + Keys.DOWN)
    assert get_focused_element(browser).startswith("gpu-c2-2")
    browser.driver.back()
    browser.wait_text("#headline", "17 pods waiting")

    browser.press("2" + Keys.DOWN + Keys.END + Keys.UP)
    name = browser.texts(".work .name")[-2]
    assert name in get_focused_element(browser)
    browser.press(Keys.ENTER)
    browser.wait_text("#panel .transcript", name)
    browser.press(Keys.ESCAPE)
    assert (get_url_fragment(browser), name in get_focused_element(browser)) == ("#waiting", True)


def test_the_keyboard_moves_over_the_map(browser, url):
    browser.open(f"{url}#map?group=rack")
    browser.wait_text("#headline")
    browser.run("document.querySelector('[data-param=resource]').focus()")
    browser.press(Keys.TAB + Keys.END + Keys.HOME + Keys.RIGHT + Keys.DOWN)
    assert browser.text("#tip b") == "gpu-a1-4"
    assert browser.text("#spoken").startswith("gpu-a1-4. 0 of 8 GPUs free")
    browser.press(Keys.RIGHT + Keys.ENTER)
    browser.wait_text("#panel h2", "gpu-a2-1")
    browser.press(Keys.ESCAPE + "z")
    assert browser.texts(".group header a") == ["rack-a2"]


def test_the_theme_follows_the_system_until_another_is_chosen(browser, url):
    def is_dark():
        colour = browser.run("return getComputedStyle(document.body).backgroundColor")
        return int(re.findall(r"\d+", colour)[0]) < 128

    browser.prefer("dark")
    browser.open(url)
    wait_for(is_dark, "the dark theme")
    browser.click("#theme")
    browser.open(url)
    assert not is_dark()
    browser.click("#theme")
    assert is_dark()
    browser.prefer("light")
    wait_for(lambda: not is_dark(), "the light theme")


def test_no_view_is_wider_than_a_phone(browser, url):
    browser.resize(390, 800)
    for view in ("overview", "waiting", "map?node=gpu-c2-1", "teams", f"waiting?pod={LARGE_MODEL}"):
        browser.open(f"{url}#{view}")
        browser.wait_text("#panel .part" if "?" in view else "#headline")
        assert browser.run("return [innerWidth, document.documentElement.scrollWidth <= 390]") == [390, True]


def test_html_from_the_api_server_stays_text(browser, url, create):
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": f"no {HTML}"}
    create("marked", schedulerName=HTML, status={"conditions": [refused]})
    browser.open(f"{url}#waiting")
    browser.wait_text("[data-key='Pod default/marked'] .message", f"no {HTML}")
    assert_only_text(browser)
    browser.click(".work", "marked")
    browser.wait_text("#panel .facts", HTML)
    assert_only_text(browser)


def test_html_from_a_file_or_a_link_stays_text(browser, start, tmp_path):
    nodes = [make_node("n1", labels={"rack": HTML, HTML: "key"}), make_node("n2", labels={"rack": "plain"})]
    pod = make_pod("p", labels={"note": HTML}, node="n1")
    # Such labels are refused in a manifest, but not in a snapshot.
    url = start(
        "-f", write_list(tmp_path / "cluster.json", [mark_stored(each) for each in (*nodes, pod)])
    ).url
    browser.open(f"{url}#map?group=rack&node=n1")
    browser.wait_text("#panel .tag", f"rack={HTML}")
    assert HTML in browser.texts(".group header a")
    assert HTML in browser.texts("option")
    assert browser.text("#connection .badge") == "From files"
    assert_only_text(browser)
    browser.click("#panel .pod")
    browser.click("#panel .tag", f"note={HTML}")
    browser.wait_text("#headline", f"1 result for “note={HTML}”")
    assert_only_text(browser)
    browser.open(f"{url}#map?node={HTML}")
    browser.wait_text("#panel h2", HTML)
    assert_only_text(browser)


def test_a_warning_is_on_every_view_and_notes_are_on_the_overview(browser, start, tmp_path):
    own_plugin = schedulers.make_release(
        profile={"plugins": {"preFilter": {"enabled": [{"name": "Curfew"}]}}}
    )
    objects = [mark_stored(make_node("n1")), own_plugin, make_pod("new", schedulerName="batch")]
    browser.open(start("-f", write_list(tmp_path / "cluster.json", objects)).url)
    browser.wait_text("#headline")
    status = fetch_json(browser, "api/picture")["status"]
    assert browser.texts(".note") == status["notes"] != []
    for key in "1234":
        browser.press(key)
        assert "Curfew" in browser.text("#banners [role=alert]")


def test_long_lists_come_in_pages_and_small_tiles_can_be_clicked(browser, start, tmp_path):
    (tmp_path / "quotas.yaml").write_text(yaml.safe_dump(QUOTAS))
    path = write_list(tmp_path / "large.json", make_large_cluster(400))
    url = start("-f", path, "--config", tmp_path / "quotas.yaml").url
    browser.open(f"{url}#waiting")
    browser.wait_text("#headline", "160 pods waiting")
    assert len(browser.texts(".work")) == 100
    browser.click(".more")
    wait_for(lambda: len(browser.texts(".work")) == 160, "the rest of the line")
    browser.click(".filter")
    browser.press("job-159")
    assert browser.texts(".work .name") == ["team-159/job-159"]
    browser.click("#tabs a", "Teams")
    browser.wait_text("#headline", "200 teams")
    assert len(browser.texts(".team")) == 100
    browser.click("#tabs a", "Map")
    browser.wait_text("#headline", "400 nodes")
    assert get_shapes(browser, ":is(.used, .scattered, .whole)") == 240 * 8
    corner = browser.run("return document.querySelector('#map svg').getBoundingClientRect().toJSON()")
    browser.point(corner["x"] + 50, corner["y"] + 8, click=True)
    assert browser.wait_text("#panel h2", "node-").startswith("node-1")


def test_an_empty_cluster_says_so_and_the_last_picture_outlasts_berth_ui(browser, start, cluster, tmp_path):
    flags = "--kubeconfig", cluster.plane.kubeconfig, "--token-file", write_token_file(tmp_path)
    ui = start(*flags)
    browser.open(f"{ui.base_url}?token={FIXED_TOKEN}")
    browser.wait_text("#view", "Nothing needs attention")
    for key, text in zip(
        "234", ("No pod is waiting", "There are no nodes", "There are no teams"), strict=True
    ):
        browser.press(key)
        assert text in browser.text("#view")

    cluster.create(make_node("first"))
    browser.press("3")
    browser.wait_text("#headline", "1 node")
    ui.kill()
    assert re.search(r"stale: it is \d+s old", browser.wait_text("#banners", "cannot reach berth ui"))
    assert browser.text("#headline") == "1 node"
    browser.point(*get_node_center(browser, "first"), click=True)
    browser.wait_text("#panel", "could not be loaded")

    start(*flags, port=URL(ui.url).port)
    browser.wait_text("#panel", "No pod is on this node")
    assert (browser.text("#connection .badge"), browser.text("#banners")) == ("Live", "")


@pytest.fixture
def snapshot(tmp_path):
    return write_list(tmp_path / "cluster.json", [mark_stored(make_node("secret-node"))])


def open_in_other_tab(browser, url):
    """Load `url` in a new tab until it shows data, then close that tab."""
    first_tab = browser.driver.current_window_handle
    browser.driver.switch_to.new_window("tab")
    browser.open(url)
    browser.wait_text("#headline")
    browser.driver.close()
    browser.driver.switch_to.window(first_tab)


def test_a_link_shows_nothing_until_the_browser_has_signed_in(browser, start, snapshot):
    ui = start("-f", snapshot)
    for query in ("?token=wrong%0A%E2%9C%93", ""):
        browser.open(f"{ui.base_url}{query}#map")
        assert "Open the address that berth ui printed" in browser.wait_text("#view", "no valid token")
        assert browser.text("#connection") == "Signed out"
        assert "secret" not in browser.driver.page_source
    open_in_other_tab(browser, ui.url)
    browser.wait_text("#headline", "1 node")

    # An outdated token in a link does not replace the valid one.
    for query in ("?token=outdated", ""):
        browser.open(f"{ui.base_url}{query}#map?node=secret-node")
        browser.wait_text("#panel", "No pod is on this node")


def test_a_restart_with_a_new_token_signs_the_page_out(browser, start, snapshot):
    ui = start("-f", snapshot)
    browser.open(f"{ui.url}#map")
    browser.wait_text("#headline", "1 node")
    assert browser.driver.current_url == f"{ui.base_url}#map"
    ui.kill()
    restarted = start("-f", snapshot, port=URL(ui.url).port)
    assert "--token-file" in browser.wait_text("#banners", "no valid token")
    open_in_other_tab(browser, restarted.url)
    browser.wait_text("#connection .badge", "From files")


def test_the_redirect_file_signs_in_and_other_ports_get_no_token(browser, url, snapshot, tmp_path):
    with closing(ProcessGroup()) as group:
        ui, redirect_url = start_ui_with_recorded_browser(group.start, tmp_path, "-f", snapshot)
        browser.open(redirect_url)
        wait_for(lambda: browser.driver.current_url == ui.base_url, "the redirect")
        browser.wait_text("#connection .badge", "From files")
        ui.send_signal(signal.SIGTERM)
        wait_for(lambda: ui.exit_code is not None, "berth ui to remove the redirect file and exit")
    browser.open(url)
    assert browser.driver.get_cookies() == []
    assert ui.token not in browser.run("return JSON.stringify([localStorage, sessionStorage])")


def test_the_console_is_really_read(browser, url):
    browser.open(url)
    browser.run("document.body.setAttribute('style', 'color: red')")
    assert "Content-Security-Policy" in wait_for(browser.take_errors, "the breach to be logged")[0]


# The last, since it ends the busy cluster.
def test_a_slow_api_server_is_loading_and_a_dead_one_leaves_a_stale_picture(browser, start, plane):
    plane.api_server.send_signal(signal.SIGSTOP)
    try:
        url = start("--kubeconfig", plane.kubeconfig).url
        browser.open(url)
        browser.wait_text("#view", "reading the cluster")
        assert browser.text("#connection .badge") == "Loading"
    finally:
        plane.api_server.send_signal(signal.SIGCONT)
    browser.wait_text("#headline", "40 nodes")
    plane.api_server.kill()
    assert re.search(r"stale: it is \d+s old", browser.wait_text("#banners", "cannot read the cluster"))
    assert "40 nodes" in browser.text("#headline")
    assert browser.text("#connection .badge") == "Disconnected"
    browser.open(url)
    browser.wait_text("#banners", "stale")
