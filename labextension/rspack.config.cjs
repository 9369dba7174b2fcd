// The usual ids are hashed from absolute paths, so the bundle would differ from clone to clone.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural" } };
