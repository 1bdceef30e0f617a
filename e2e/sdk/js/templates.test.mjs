import assert from 'node:assert/strict'
import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs'
import { fileURLToPath } from 'node:url'
import { dirname, join } from 'node:path'
import { test } from 'node:test'
import { Sandbox, Template } from 'e2b'

test('a template is built, tagged and used', async () => {
  const context = mkdtempSync(join(dirname(fileURLToPath(import.meta.url)), 'context'))
  mkdirSync(join(context, 'src'))
  writeFileSync(join(context, 'src', 'one.txt'), 'one')
  const log = []
  const template = Template({ fileContextPath: context }).fromBaseImage().copy('src/one.txt', 'renamed', { forceUpload: true, resolveSymlinks: true })
  const info = await Template.build(template, 'from-js', { tags: ['v1', 'latest'], cpuCount: 1, memoryMB: 512, onBuildLogs: (entry) => log.push(entry.message) })
  assert.ok(log.includes('Ready'), log.join('\n'))
  assert.equal((await Template.assignTags('from-js:v1', 'prod')).buildId, info.buildId)
  await Template.removeTags('from-js', 'v1')
  assert.deepEqual((await Template.getTags(info.templateId)).map((tag) => tag.tag), ['latest', 'prod'])

  const sandbox = await Sandbox.create('from-js:prod')
  const copied = await sandbox.files.read('/home/user/renamed')
  await sandbox.kill()
  assert.equal(copied, 'one')
})
