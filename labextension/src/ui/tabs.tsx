import * as React from "react";

export interface Tab {
  name: string;
  badge?: number;
  content: React.ReactNode;
}

export function Tabs({ tabs }: { tabs: Tab[] }) {
  const [chosen, setChosen] = React.useState(0);
  const move = (event: React.KeyboardEvent) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const next = (chosen + step + tabs.length) % tabs.length;
    setChosen(next);
    (event.currentTarget.children[next] as HTMLElement).focus();
  };
  return (
    <>
      <div className="junglegrid-tabs" role="tablist" onKeyDown={move}>
        {tabs.map(({ name, badge }, at) => (
          <button
            key={name}
            role="tab"
            aria-selected={at === chosen}
            tabIndex={at === chosen ? 0 : -1}
            onClick={() => setChosen(at)}
          >
            {name} {badge ? <span className="junglegrid-badge">{badge}</span> : null}
          </button>
        ))}
      </div>
      <div className="junglegrid-tab" role="tabpanel" aria-label={tabs[chosen].name}>
        {tabs[chosen].content}
      </div>
    </>
  );
}
