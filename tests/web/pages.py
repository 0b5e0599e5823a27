"""Finds and works the parts of the inspector's page."""

from playwright.sync_api import expect

HISTORY, WINDOW = "Full history", "What the model sees"


def rows(page, name):
    return page.get_by_role("listbox", name=name).get_by_role("option")


def region(page, name):
    return page.get_by_role("region", name=name, exact=True)


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def expect_tokens(page, tokens):
    expect(region(page, "The window")).to_contain_text(f"{tokens:,} of")


def drop(page, name, text):
    make = """([name, text]) => {
        const data = new DataTransfer();
        data.items.add(new File([text], name));
        return data;
    }"""
    expect(page.get_by_text("drop a request file")).to_be_visible()
    data = page.evaluate_handle(make, [name, text])
    page.dispatch_event("main", "drop", {"dataTransfer": data})
