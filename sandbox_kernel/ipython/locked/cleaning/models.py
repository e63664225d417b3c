"""The widget models that are passed on, and what each of their attributes may hold.

A view that throws is replaced by one that writes the error into the page as HTML. Errors quote the value at
fault, so free text is allowed only where a view shows it as text.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

from . import css
from .shapes import Check, Refused, each, either, fields, flag, matching, number, optional, text, word

_DATE = ("year", "month", "date", "hours", "minutes", "seconds", "milliseconds")


def _css(value: object) -> str:
    if (kept := css.value(str(text(value)))) is None:
        raise Refused
    return kept


# A flag, a number, a range or a date: no text of the kernel's choosing.
amount = optional(
    either(either(number, matching("any")), either(each(number), fields(dict.fromkeys(_DATE, number))))
)
plain = optional(text)
style = optional(_css)
choice = optional(word)
_labels = each(either(plain, number))
_number_format = matching(r"(.?[<>=^])?[+( -]?[$#]?0?\d*,?(\.\d+)?~?[a-zA-Z%]?")
_version = matching(r"[~^]?[\d.*]{1,20}")


def _all(check: Check, names: str) -> dict[str, Check]:
    return dict.fromkeys(names.split(), check)


_BASICS = _all(_version, "_model_module_version _view_module_version") | {"_view_count": amount}
COMMON = {
    **_BASICS,
    **_all(
        amount,
        """allow_duplicates autoplay base concise connected continuous_update controls disabled
        ensure_option indent index interval loop max min multiple playing pressed repeat rows selected_index
        show_repeat step tabbable timestamp value""",
    ),
    **_all(plain, "accept error mapping name placeholder tooltip"),
    **_all(_labels, "_options_labels options titles tooltips"),
    **_all(choice, "bar_style behavior box_style button_style msg_id orientation tag_style"),
    **_all(style, "height width"),
    "icon": matching(r"[\w -]*"),
    "icons": each(word),
    "readout": either(flag, text),
    "readout_format": _number_format,
    # Other classes would bring in the page's own styles, such as that of a dialog.
    "_dom_classes": each(matching("widget-interact")),
}
_STYLES = _BASICS | _all(
    style,
    """align_content align_items align_self background bar_color border_bottom border_left border_right
    border_top bottom button_color button_width description_width display flex flex_flow font_family
    font_size font_style font_variant font_weight grid_area grid_auto_columns grid_auto_flow grid_auto_rows
    grid_column grid_gap grid_row grid_template_areas grid_template_columns grid_template_rows handle_color
    height justify_content justify_items left margin max_height max_width min_height min_width object_fit
    object_position order overflow padding right text_color text_decoration top visibility width""",
)


@dataclass(frozen=True, eq=False)
class Model:
    """`pinned` is what the kernel cannot change. `role` marks a model that needs more than `checks`."""

    pinned: Mapping[str, str | None]
    checks: Mapping[str, Check] = field(default_factory=lambda: COMMON)
    role: str = ""


def identity(module: str, name: str, view_module: str, view: str | None) -> dict[str, str | None]:
    return {"_model_module": module, "_model_name": name, "_view_module": view_module, "_view_name": view}


_BASE, _CONTROLS, _OUTPUT = (f"@jupyter-widgets/{name}" for name in ("base", "controls", "output"))
_SHARED_VIEWS = {
    "BoundedFloatText": "FloatTextView",
    "BoundedIntText": "IntTextView",
    "FloatProgress": "ProgressView",
    "IntProgress": "ProgressView",
    "NaiveDatetime": "DatetimeView",
    "Link": None,
    "DirectionalLink": None,
}


def _controls(names: str, role: str = "", **checks: Check) -> list[Model]:
    views = {name: _SHARED_VIEWS.get(name, f"{name}View") for name in names.split()}
    return [
        Model(identity(_CONTROLS, f"{name}Model", _CONTROLS, view), COMMON | checks, role)
        for name, view in views.items()
    ]


_upload = fields({"name": text, "type": text, "size": number, "last_modified": number})
_STYLED = "Button Checkbox Description HTML HTMLMath Label Progress Slider Text ToggleButton ToggleButtons"
_MODELS = [
    Model(identity(_BASE, "LayoutModel", _BASE, "LayoutView"), _STYLES),
    Model(identity(_OUTPUT, "OutputModel", _OUTPUT, "OutputView"), role="output"),
    *(
        Model(identity(_CONTROLS, f"{name}StyleModel", _BASE, "StyleView"), _STYLES)
        for name in _STYLED.split()
    ),
    *_controls(
        """Accordion BoundedFloatText BoundedIntText Box Button Checkbox Controller ControllerAxis
        ControllerButton DatePicker Datetime Dropdown FloatLogSlider FloatProgress FloatRangeSlider
        FloatSlider FloatText GridBox HBox IntProgress IntRangeSlider IntSlider IntText NaiveDatetime Play
        RadioButtons Select SelectMultiple SelectionRangeSlider SelectionSlider Stack Tab Time ToggleButton
        ToggleButtons VBox Valid"""
    ),
    *_controls("ColorPicker Combobox Password Text Textarea", value=plain),
    *_controls("Label", "label", value=plain),
    *_controls("ColorsInput TagsInput", value=_labels, allowed_tags=_labels),
    *_controls("FloatsInput IntsInput", allowed_tags=amount, format=_number_format),
    *_controls("FileUpload", value=each(_upload)),
    *_controls("HTML HTMLMath", "html"),
    *_controls("Audio Image Video", "media"),
    *_controls("Link DirectionalLink", "link"),
]
MODELS = {(model.pinned["_model_module"], model.pinned["_model_name"]): model for model in _MODELS}
