import { fromJsonString } from "@bufbuild/protobuf";
import { render } from "preact";

import { ReportSchema } from "@allot/web/v1/views_pb";
import { App } from "./app";
import { SimulationReport } from "./report";
import "./style/base.css";
import "./style/views.css";

// Only the HTML file written by `allot simulate --report` contains a `report` element.
const reportJson = document.getElementById("report")?.textContent;
render(
  reportJson ? <SimulationReport report={fromJsonString(ReportSchema, reportJson)} /> : <App />,
  document.getElementById("page") ?? document.body,
);
