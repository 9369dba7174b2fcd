/** The parts that the panel shares with the widget. */
export * from "../../../jupyter_junglegrid/notebook/static/views.js";
