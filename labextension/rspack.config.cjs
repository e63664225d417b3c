// The default ids are hashes of paths, which would tie the bundle to the folder that it was built in.
module.exports = { optimization: { moduleIds: "natural", chunkIds: "natural", realContentHash: true } };
