// Answers each line of JSON with one of jev-recipes' recipes: node adapter.mjs RECIPE [MIN_CONFIDENCE]
import { createInterface } from 'node:readline';

const [name, minConfidence] = process.argv.slice(2);
const exported = await import(`jev-recipes/${name}`);
const recipe = exported[name.replace(/-(.)/g, (_, letter) => letter.toUpperCase())];
const settings = minConfidence === undefined ? {} : { minConfidence: Number(minConfidence) };

for await (const line of createInterface({ input: process.stdin })) {
  const answer = await recipe({ ...JSON.parse(line), ...settings }).catch((error) => ({ error: String(error) }));
  console.log(JSON.stringify(answer));
}
