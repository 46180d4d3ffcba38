import re


def test_status_page_lists_workers_and_devices(admin):
    page = admin.get("/status").text

    assert re.findall(r"<td>(\w+)@.*?<td>(?:CPU|CUDA)</td>.*?Running", page) == ["background", "search"]
    assert "in the search queue" in page
