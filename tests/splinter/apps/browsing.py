"""Use an application's page in a real browser."""

from selenium.webdriver import ActionChains
from selenium.webdriver.support.select import Select

from tests.support.waiting import wait_until

MARKUP = "<img src=x onerror=alert(1)><b>&amp;</b>"

_COUNT_PIXELS = """
const [colour, done] = arguments;
requestAnimationFrame(() => requestAnimationFrame(() => {
  const map = document.getElementById("map");
  const {data} = map.getContext("2d").getImageData(0, 0, map.width, map.height);
  let count = 0;
  for (let at = 0; at < data.length; at += 4) count += colour.every((c, n) => data[at + n] === c);
  done(count);
}));
"""


class Page:
    def __init__(self, driver):
        self.driver = driver

    def open(self, url):
        self.url = url
        self.driver.get_log("browser")
        self.driver.get(url)
        self.settle()

    def settle(self):
        wait_until(lambda: self.find("body").get_attribute("aria-busy") == "false", timeout=120)

    def find(self, selector):
        return self.driver.find_element("css selector", selector)

    def texts(self, selector):
        script = "return [...document.querySelectorAll(arguments[0])].map((e) => e.textContent)"
        return self.driver.execute_script(script, selector)

    def choose(self, **values):
        for name, value in values.items():
            Select(self.find(f"#{name}")).select_by_value(str(value))

    def press(self, selector):
        self.find(selector).click()
        self.settle()

    def click_map(self, x, y):
        """In pixels from the middle."""
        actions = ActionChains(self.driver, duration=0)
        actions.move_to_element_with_offset(self.find("#map"), x, y).click().perform()
        self.settle()

    def pixels(self, colour):
        return self.driver.execute_async_script(_COUNT_PIXELS, list(bytes.fromhex(colour[1:])))

    def check_panel(self, reply):
        """The panel shows the rounds and bytes of a search like the one that got `reply`."""
        exchanges = reply["exchanges"]
        assert self.texts("#seen .figures b")[0] == str(sum(each["rounds"] for each in exchanges))
        for column, name in [(2, "sent"), (3, "received")]:
            totals = map(sum, zip(*(each[name] for each in exchanges), strict=True))
            assert self.texts(f"#seen td:nth-child({column})") == [f"{n:,}" for n in totals]

    def check_clean(self):
        """No error, no element made from data, and no request to anyone else."""
        assert self.texts("#error") == [""]
        assert self.texts("img") == []
        assert [e for e in self.driver.get_log("browser") if e["level"] == "SEVERE"] == []
        script = "return performance.getEntriesByType('resource').map((entry) => entry.name)"
        fetched = self.driver.execute_script(script)
        assert fetched and all(url.startswith(f"{self.url}/") for url in fetched)
