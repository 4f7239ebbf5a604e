export { Call } from "./call.js";
export { AntiphonError } from "./errors.js";
