import { render } from "preact";
import { App } from "./App.js";
import { ignoreHeldEnter } from "./slips.js";

ignoreHeldEnter();
render(<App />, document.body);
