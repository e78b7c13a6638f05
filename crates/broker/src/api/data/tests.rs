//! Every handler, through its frames, in every version that it serves.
