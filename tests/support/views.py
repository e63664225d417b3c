"""Plays the browser's part towards a widget in a real kernel."""

WIDGET = "application/vnd.jupyter.widget-view+json"


def model_ids(cell):
    return [data[WIDGET]["model_id"] for data in cell.displays if WIDGET in data]


def send(kernel, model_id, content, *, session=None):
    """Sends a custom message, as a click does. With `session`, that one signs it."""
    session = session or kernel.client.session
    data = {"comm_id": model_id, "data": {"method": "custom", "content": content}}
    session.send(kernel.client.shell_channel.socket, session.msg("comm_msg", data))


def received(kernel, model_id):
    """The custom messages so far. They are filed under whichever cell ran last, so in the cells' order."""
    return [
        message["content"]["data"]["content"]
        for cell in kernel.cells.values()
        for message in cell.messages
        if message["msg_type"] == "comm_msg"
        and message["content"]["comm_id"] == model_id
        and message["content"]["data"]["method"] == "custom"
    ]
