// The exchange with the server. Each request carries the token that is in the page's address.

export async function ask(name, fields = {}) {
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(fields) };
  const response = await fetch(`api/${name}${location.search}`, request).catch(() => {
    throw new Error("The server has stopped. Start dreamer-play again, and open the address that it prints.");
  });
  if (response.status === 403) throw new Error("The server was restarted. Open the new address that it printed.");
  const answer = await response.json().catch(() => ({ error: "The server failed. Its terminal says why." }));
  if (!response.ok) throw Object.assign(new Error(answer.error), { isStale: response.status === 409 });
  return answer;
}

// What the server knows, with each branch's points made whole from its parent's.
export async function fetchSession() {
  const session = await ask("state");
  session.branches.forEach((branch, id) => {
    const shared = session.branches[branch.parent]?.points.slice(0, branch.fork + 1) ?? [];
    Object.assign(branch, { id, points: shared.concat(branch.points) });
  });
  return session;
}
