import { writeFileSync } from "node:fs";

export default class {
  onTestRunEnd(modules, unhandled) {
    const tests = modules
      .flatMap((module) => [...module.children.allTests()])
      .map((test) => {
        const { state, errors = [], note = "" } = test.result();
        const text = [note, ...errors.map((error) => error.message)].join("\n");
        return { name: test.name, state, text, stack: errors[0]?.stack };
      });
    const errors = [...unhandled, ...modules.flatMap((module) => module.errors())].map((error) => error.message);
    writeFileSync("outcomes.json", JSON.stringify({ tests, errors }));
  }
}
