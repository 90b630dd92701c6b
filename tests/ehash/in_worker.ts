/** Sends `order` to a new Worker. Resolves to its first message, and then kills it. */
export function inWorker(script, order) {
  const worker = new Worker(import.meta.resolve(script), { type: "module" });
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = (event) => {
      event.preventDefault();
      // The others would wait for this one to finish.
      if (order.finished) Atomics.add(order.finished, 0, order.threads);
      reject(new Error(event.message));
    };
    worker.postMessage(order);
  }).finally(() => worker.terminate());
}
