"""The farm's page in headless Chromium."""

import base64
import contextlib
import hashlib
import os
import shutil
import ssl

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

from harness import run, wait_until


def key_digest(farm):
    """Chromium's name for the key that the server shows now."""
    certificate = ssl.get_server_certificate(
        ("127.0.0.1", farm.port), ca_certs=farm.data / "ca.pem"
    )
    key = run(["openssl", "x509", "-pubkey", "-noout"], input=certificate).stdout
    der = base64.b64decode("".join(key.splitlines()[1:-1]))
    return base64.b64encode(hashlib.sha256(der).digest()).decode()


class Page(contextlib.AbstractContextManager):
    def __init__(self, farm, folder):
        options = webdriver.ChromeOptions()
        options.binary_location = shutil.which("chromium")
        options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
        for argument in (
            "--headless=new",
            "--no-sandbox",
            "--disable-gpu",
            "--disable-dev-shm-usage",
            "--disable-background-networking",
            "--no-proxy-server",
            "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
            f"--ignore-certificate-errors-spki-list={key_digest(farm)}",
            f"--user-data-dir={folder}",
            "--window-size=1280,900",
        ):
            options.add_argument(argument)
        service = webdriver.ChromeService(shutil.which("chromedriver"), env=os.environ)
        self.driver = webdriver.Chrome(options, service)
        self.driver.get(farm.url)

    def __exit__(self, *_):
        self.driver.quit()

    def script(self, source, *arguments):
        return self.driver.execute_script(source, *arguments)

    def texts(self, selector):
        """Of the elements that are shown."""
        source = "return [...document.querySelectorAll(arguments[0])]"
        return self.script(
            source + ".filter(e => e.checkVisibility()).map(e => e.innerText)", selector
        )

    def wait_for(self, selector, text=""):
        return wait_until(lambda: [found for found in self.texts(selector) if text in found], 60)

    def click(self, selector, text=""):
        self.wait_for(selector, text)
        found = self.driver.find_elements(By.CSS_SELECTOR, selector)
        next(
            element for element in found if element.is_displayed() and text in element.text
        ).click()

    def type(self, selector, text):
        self.wait_for(selector)
        field = self.driver.find_element(By.CSS_SELECTOR, selector)
        field.clear()
        field.send_keys(text)

    def sign_in(self, join):
        self.type("#secret", join + Keys.ENTER)

    def complaints(self):
        """Script errors and breaches of the page's policy."""
        return [entry for entry in self.driver.get_log("browser") if entry["source"] != "network"]
