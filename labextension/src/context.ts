import type { Api } from "./api";
import type { Feed } from "./feed";
import type { Notebooks } from "./notebooks";

/** As in schema/plugin.json. */
export interface Settings {
  notify: boolean;
  showStatus: boolean;
  finishedCommands: number;
}

export interface Context {
  api: Api;
  feed: Feed;
  notebooks: Notebooks;
  settings: Settings;
}
