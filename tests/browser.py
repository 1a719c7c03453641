"""Starts a real JupyterLab on loopback and drives it in Chromium.

    with jupyter_lab(tmp_path) as lab:
        nbformat.write(notebook, lab.root / "demo.ipynb")
        page = lab.open("demo.ipynb")
        lab.run_all()

The server reads none of the user's Jupyter settings and leaves nothing outside the folder.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import psutil
import pytest
from playwright.sync_api import Page, expect, sync_playwright

# Generous, for a loaded machine: every wait ends as soon as its condition holds.
TIMEOUT_S = 180

_BROWSER_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
_BROWSER_FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]
_SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},  # keep every cell in the page
}


@dataclass
class Lab:
    page: Page
    root: Path
    url: str
    token: str

    def open(self, notebook):
        """Open a notebook, given relative to `root`, and wait until its kernel answers."""
        self.page.goto(f"{self.url}lab/tree/{quote(notebook)}?token={self.token}")
        self.page.wait_for_function(
            """path => {
                const context = window.jupyterapp?.shell.currentWidget?.context;
                const kernel = context?.sessionContext.session?.kernel;
                return context?.path === path && kernel?.connectionStatus === "connected";
            }""",
            arg=notebook,
        )
        return self.page

    def command(self, name, **args):
        """Run a JupyterLab command and wait for it."""
        self.page.evaluate(
            """([name, args, ms]) => new Promise((resolve, reject) => {
                setTimeout(() => reject(new Error(`${name} timed out`)), ms);
                window.jupyterapp.commands.execute(name, args).then(() => resolve(), reject);
            })""",
            [name, args, TIMEOUT_S * 1000],
        )

    def run_all(self):
        """Run the open notebook to its end; a traceback in it fails the test."""
        errors = self.run_until_error()
        assert not errors, errors[0]

    def run_until_error(self):
        """Run All Cells in the open notebook; returns the tracebacks that it then shows."""
        self.command("notebook:run-all-cells")
        stderr = self.page.locator('[data-mime-type="application/vnd.jupyter.stderr"]:visible')
        return [text for text in stderr.all_inner_texts() if "Traceback" in text]

    def set_theme(self, name):
        """Switch to "JupyterLab Light" or "JupyterLab Dark"."""
        self.command("apputils:change-theme", theme=name)
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", name)
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)


@contextmanager
def jupyter_lab(folder, *, scale=1, launch=None):
    """A `Lab` that serves `folder / "root"`. `scale` is the pixel density of screenshots.

    `launch(arguments, environment)` returns another command and environment to start it with.
    """
    expect.set_options(timeout=TIMEOUT_S * 1000)
    with sync_playwright() as playwright:
        executable = find_browser(playwright.chromium.executable_path)
        with (
            _server(Path(folder), launch) as (root, url, token),
            playwright.chromium.launch(executable_path=executable, args=_BROWSER_FLAGS) as browser,
        ):
            page = browser.new_page(
                viewport={"width": 1300, "height": 1100}, device_scale_factor=scale
            )
            page.set_default_timeout(TIMEOUT_S * 1000)
            yield Lab(page, root, url, token)


def find_browser(playwrights_own):
    """GDL_BROWSER, else Chromium on PATH, else Playwright's. With none: skip, or fail in CI."""
    if chosen := os.environ.get("GDL_BROWSER"):
        return shutil.which(chosen) or pytest.fail(f"GDL_BROWSER={chosen} is not a program")
    for name in (*_BROWSER_NAMES, playwrights_own):
        if found := shutil.which(name):
            return found
    stop = pytest.fail if os.environ.get("CI") else pytest.skip
    return stop(
        "No Chromium found. Install it (apt install chromium, or playwright install chromium) "
        "or name it in GDL_BROWSER."
    )


@contextmanager
def _server(folder, launch):
    root, runtime, settings = folder / "root", folder / "runtime", folder / "settings"
    root.mkdir(parents=True, exist_ok=True)
    for plugin, values in _SETTINGS.items():
        file = settings / "@jupyterlab" / f"{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    token = secrets.token_hex(16)
    environment = {
        **os.environ,
        "JUPYTER_TOKEN": token,
        "JUPYTER_CONFIG_DIR": str(folder / "config"),
        "JUPYTER_DATA_DIR": str(folder / "data"),
        "JUPYTER_RUNTIME_DIR": str(runtime),
        "JUPYTERLAB_SETTINGS_DIR": str(settings),
        "JUPYTERLAB_WORKSPACES_DIR": str(folder / "workspaces"),
        "IPYTHONDIR": str(folder / "ipython"),
    }
    arguments = [
        *("--no-browser", "--ip=127.0.0.1", "--port=0"),
        "--LabApp.expose_app_in_browser=True",
        # These three would reach for the internet.
        "--LabApp.extension_manager=readonly",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    if launch:
        command, environment = launch(arguments, environment)
    else:
        command = [sys.executable, "-m", "jupyterlab", "--allow-root", *arguments]
        command.append(f"--ServerApp.root_dir={root}")
    log = folder / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            command, env=environment, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
    try:
        yield root, _wait_for_url(server, runtime, log), token
    finally:
        _stop(server)


def _wait_for_url(server, runtime, log):
    deadline = time.monotonic() + TIMEOUT_S
    while server.poll() is None and time.monotonic() < deadline:
        # The file appears before the server listens; the log line, after.
        if "is running at" in log.read_text(errors="replace"):
            for file in runtime.glob("jpserver-*.json"):
                with suppress(ValueError):  # half written
                    return f"http://127.0.0.1:{json.loads(file.read_text())['port']}/"
        time.sleep(0.1)
    return pytest.fail(f"JupyterLab did not start:\n{log.read_text(errors='replace')}")


def _stop(server):
    if server.poll() is not None:
        return
    kernels = psutil.Process(server.pid).children(recursive=True)
    server.terminate()
    try:
        server.wait(30)
    except subprocess.TimeoutExpired:
        server.kill()
        server.wait()
    for kernel in kernels:
        with suppress(psutil.NoSuchProcess):
            kernel.kill()
