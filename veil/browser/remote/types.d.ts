// Set by `publisher/remote/tabs.py` around the agent.
declare const ORIGINS: string[];
declare function veilAgent(news: string): void;
