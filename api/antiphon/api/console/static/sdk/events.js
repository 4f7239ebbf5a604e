/** The protocol's events, with the fields that a page is likely to use. */
export {};
