"""A report in a browser, as a user handles it."""

import shlex
import subprocess

from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.support.wait import WebDriverWait

VIDEO = "const video = document.querySelector('video');"


def open_in_frame(browser, path, width):
    """Show a page at a `width` that may be under a window's least."""
    holder = path.with_name("holder.html")
    holder.write_text(f'<iframe src="{path.name}" width="{width}" height="800"></iframe>')
    browser.get(holder.as_uri())
    browser.switch_to.frame(0)


class Report:
    """A report of frames that are `size` wide and high. Without a `path`, it is the page that is open."""

    def __init__(self, browser, path=None, size=(96, 48)):
        self.browser, self.size = browser, size
        if path:
            browser.get(path.as_uri())
        self.video_state()

    def find(self, selector):
        return self.browser.find_element("css selector", selector)

    def all(self, selector):
        return self.browser.find_elements("css selector", selector)

    def wait(self, condition):
        return WebDriverWait(self.browser, 60, 0.05).until(lambda _: condition())

    def video_state(self):
        """Wait for a picture, and return its width and its time."""
        script = "return video?.readyState > 1 && !video.seeking && [video.videoWidth, video.currentTime]"
        return self.wait(lambda: self.browser.execute_script(VIDEO + script))

    def is_paused(self):
        return self.find("video").get_property("paused")

    def reload(self):
        self.browser.execute_script("window.isOld = true; setTimeout(() => location.reload())")
        self.wait(lambda: self.browser.execute_script("return !window.isOld && document.readyState == 'complete'"))
        self.video_state()

    def move(self, actions, x, y):
        stage = self.find("#stage")
        self.browser.execute_script("arguments[0].scrollIntoView({block: 'nearest'})", stage)
        offsets = ((x / self.size[0] - 0.5) * stage.rect["width"], (y / self.size[1] - 0.5) * stage.rect["height"])
        return actions.move_to_element_with_offset(stage, *map(round, offsets))

    def click(self, tool, *places):
        self.find(f"[name=tool][value='{tool}']").click()
        for place in places:
            self.move(ActionChains(self.browser, 0), *place).click().perform()

    def drag(self, tool, start, end):
        self.click(tool)
        self.move(self.move(ActionChains(self.browser, 0), *start).click_and_hold(), *end).release().perform()

    def press(self, *keys):
        """Send keys to whatever has the focus. Shift is held for the rest of an argument that starts with it."""
        actions = ActionChains(self.browser, 0)
        for some in keys:
            if some.startswith(Keys.SHIFT):
                actions.key_down(Keys.SHIFT).send_keys(some[1:]).key_up(Keys.SHIFT)
            else:
                actions.send_keys(some)
        actions.perform()

    def focused(self):
        return self.browser.switch_to.active_element

    def tab_to(self, selector):
        goal = self.find(selector)
        for _ in range(30):
            if self.focused() == goal:
                return
            self.press(Keys.TAB)
        raise AssertionError(f"Tab does not reach {selector}")

    def words(self):
        """Return the command's words as a real shell reads them."""
        command = self.find("#command").get_property("value")
        words = subprocess.check_output(["sh", "-c", f"printf '%s\\0' {command}"], text=True).split("\0")[:-1]
        assert words == shlex.split(command)
        return words
