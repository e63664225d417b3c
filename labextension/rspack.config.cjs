// Module ids come from paths, which must be the same wherever node_modules really is.
module.exports = { resolve: { symlinks: false }, resolveLoader: { symlinks: false } };
