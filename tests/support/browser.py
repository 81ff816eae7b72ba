"""A headless Firefox, driven by Selenium. It reaches nothing but loopback."""

import shutil
import socketserver
import threading
from contextlib import ExitStack, contextmanager

from selenium.webdriver import ActionChains, FirefoxOptions, Proxy, Remote
from selenium.webdriver.common.proxy import ProxyType
from selenium.webdriver.remote.client_config import ClientConfig

from scheduler.sandbox.binaries import fetch
from scheduler.sandbox.processes import ProcessGroup, free_port
from tests.support.waiting import wait_for

# Firefox's package does not depend on the libraries that it loads.
_LIBRARIES = ("gtk3==3.24.52", "alsa-lib==1.2.16.1", "dbus==1.16.2")
_OFF = (
    "app.normandy.enabled",
    "app.update.auto",
    "browser.newtabpage.enabled",
    "browser.region.update.enabled",
    "browser.safebrowsing.blockedURIs.enabled",
    "browser.safebrowsing.downloads.enabled",
    "browser.safebrowsing.malware.enabled",
    "browser.safebrowsing.phishing.enabled",
    "browser.search.update",
    "browser.topsites.contile.enabled",
    "datareporting.healthreport.uploadEnabled",
    "datareporting.policy.dataSubmissionEnabled",
    "datareporting.usage.uploadEnabled",
    "dom.push.connection.enabled",
    "extensions.blocklist.enabled",
    "extensions.getAddons.cache.enabled",
    "extensions.systemAddon.update.enabled",
    "extensions.update.enabled",
    "media.gmp-manager.updateEnabled",
    "network.captive-portal-service.enabled",
    "network.connectivity-service.enabled",
    "network.proxy.allow_bypass",
    "network.proxy.failover_direct",
    "toolkit.telemetry.enabled",
    "toolkit.telemetry.unified",
)
_PREFERENCES = dict.fromkeys(_OFF, False) | {
    "app.update.disabledForTesting": True,
    "network.dns.disabled": True,
    "network.trr.mode": 5,
    "services.settings.server": "data:,#remote-settings-dummy/v1",
}
_FONTS = """<fontconfig>
  <dir>~/.fonts</dir>
  <cachedir>~/.fontconfig</cachedir>
  <alias><family>monospace</family><prefer><family>Source Code Pro</family></prefer></alias>
  <match><edit name="family" mode="append_last"><string>Ubuntu</string></edit></match>
</fontconfig>"""


class _DeadEnd(socketserver.StreamRequestHandler):
    """The browser's proxy for all but loopback. It notes each request, and passes none on."""

    def handle(self):
        self.server.requests.append(self.rfile.readline().decode(errors="replace").strip())


@contextmanager
def firefox():
    programs = fetch("firefox", "157.0", *_LIBRARIES)
    driver_program = fetch("geckodriver", "0.37.1") / "geckodriver"
    with ExitStack() as stack:
        proxy = stack.enter_context(socketserver.ThreadingTCPServer(("127.0.0.1", 0), _DeadEnd))
        proxy.requests, proxy.daemon_threads = [], True
        threading.Thread(target=proxy.serve_forever, args=[0.05], daemon=True).start()
        stack.callback(proxy.shutdown)
        group, port = ProcessGroup(), free_port()
        stack.callback(group.close)
        environment = {
            "HOME": str(group.directory),
            "FONTCONFIG_FILE": str(_own_fonts(programs.parent, group.directory)),
            "LD_LIBRARY_PATH": str(programs.parent / "lib"),
            "MOZ_CRASHREPORTER_DISABLE": "1",
            # Without it, a release of Firefox ignores the setting for this server.
            "MOZ_REMOTE_SETTINGS_DEVTOOLS": "1",
        }
        # System access is for reading the console, and for a window as narrow as a phone.
        flags = [
            f"--port={port}",
            "--websocket-port=0",
            f"--profile-root={group.directory}",
            "--allow-system-access",
        ]
        driver = group.start("geckodriver", [driver_program, *flags], env=environment)
        driver.wait_until(lambda: "Listening on" in driver.log())
        address = f"127.0.0.1:{proxy.server_address[1]}"
        options = FirefoxOptions()
        options.binary_location = str(programs / "FirefoxApp" / "firefox")
        options.add_argument("-headless")
        options.proxy = Proxy({"httpProxy": address, "sslProxy": address})
        options.preferences.update(_PREFERENCES)
        # Remote never runs Selenium Manager, and geckodriver stays in the group that is killed on any exit.
        url = f"http://127.0.0.1:{port}"
        config = ClientConfig(url, proxy=Proxy({"proxyType": ProxyType.DIRECT}), timeout=120)
        with Remote(url, options=options, client_config=config) as session:
            yield Browser(session, proxy.requests)


def _own_fonts(prefix, home):
    """The same fonts on every machine. They are copied to where a page's process is allowed to read them."""
    shutil.copytree(prefix / "fonts", home / ".fonts")
    path = home / ".fonts.conf"
    path.write_text(_FONTS)
    return path


class Browser:
    """Elements are named by CSS selectors."""

    def __init__(self, driver, outside_requests):
        self.driver = driver
        self.outside_requests = outside_requests

    def open(self, url):
        """A fresh load, even if only the fragment differs."""
        self.driver.get("about:blank")
        self.driver.get(url)

    def run(self, script, *arguments):
        """What the script returns, once that has settled if it is a promise."""
        return self.driver.execute_script(script, *arguments)

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])].map(e => e.innerText)", selector)

    def text(self, selector):
        return "\n".join(self.texts(selector))

    def wait_text(self, selector, text=""):
        """Until the elements have the text, or any text. Returns all of theirs."""
        try:
            return wait_for(
                lambda: text in (found := self.text(selector)) and found, f"{text!r} in {selector}"
            )
        except Exception as error:
            error.add_note(f"The page says:\n{self.text('body')}")
            raise

    def click(self, selector, text=""):
        """The first element that has the text, once there is one."""
        script = """
            const [selector, text] = arguments;
            return [...document.querySelectorAll(selector)].find(e => e.innerText.includes(text));
        """
        wait_for(lambda: self.run(script, selector, text), f"{text!r} in {selector}").click()

    def point(self, x, y, *, click=False):
        actions = ActionChains(self.driver, duration=0)
        actions.w3c_actions.pointer_action.move_to_location(round(x), round(y))
        (actions.click() if click else actions).perform()

    def press(self, keys):
        ActionChains(self.driver).send_keys(keys).perform()

    def resize(self, width, height):
        """The page's own size."""
        self._run_in_window("document.documentElement.style.minWidth = '0'")
        spare = self.run("return [outerWidth - innerWidth, outerHeight - innerHeight]")
        self.driver.set_window_size(width + spare[0], height + spare[1])

    def prefer(self, scheme):
        """As if the system were set to "light" or "dark"."""
        script = "Services.prefs.setIntPref('layout.css.prefers-color-scheme.content-override', arguments[0])"
        self._run_in_window(script, int(scheme == "light"))

    def take_errors(self):
        """The console's errors from pages since the last call: exceptions, and breaches of their policy."""
        return self._run_in_window("""
            const all = Services.console.getMessageArray();
            Services.console.reset();
            return all
              .filter(m => m instanceof Ci.nsIScriptError && m.flags === m.errorFlag)
              .map(m => m.message)
              .filter(text => text.includes("http://127.0.0.1"));
        """)

    def _run_in_window(self, script, *arguments):
        self.driver.execute("SET_CONTEXT", {"context": "chrome"})
        try:
            return self.run(script, *arguments)
        finally:
            self.driver.execute("SET_CONTEXT", {"context": "content"})
